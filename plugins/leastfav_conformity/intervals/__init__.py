"""Limits for each entry of a target."""
