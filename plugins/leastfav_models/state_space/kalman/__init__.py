"""The Kalman filter and smoother, for many parameter values at once."""
