"""Users' NumPy functions as expression graphs, for batching, linearity and enclosures."""
