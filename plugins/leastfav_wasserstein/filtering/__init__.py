"""The robust Kalman filter: each update is a Wasserstein minimax estimate."""
