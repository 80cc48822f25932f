"""Models whose observations are independent, given the parameters."""
