"""Stationary signals and images, through the FFT."""
