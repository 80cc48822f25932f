"""What estimators return, and how it is shown and stored."""
