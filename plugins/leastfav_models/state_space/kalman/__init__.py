"""The Kalman filter and smoother, for many parameter values at once."""

WIDTH = 16
"""How many nodes go through the compiled loops side by side, as one block."""
