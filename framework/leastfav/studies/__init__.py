"""Simulation studies: real errors beside claimed bounds."""
