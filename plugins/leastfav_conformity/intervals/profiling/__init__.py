"""Local fits, many at once: the best fit, profiles, and the refits of simulated samples."""
