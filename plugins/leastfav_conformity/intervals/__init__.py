"""Intervals that invert the profile likelihood-ratio test, and the laws that calibrate it."""
