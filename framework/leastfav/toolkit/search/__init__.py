"""Global search on a box, for functions that are cheap to evaluate in batches."""
