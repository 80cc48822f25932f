"""Estimates with unequal standard errors, pooled by their precisions."""
