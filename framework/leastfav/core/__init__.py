"""The four interfaces, and what they exchange."""
