"""Centres and radii from data."""
