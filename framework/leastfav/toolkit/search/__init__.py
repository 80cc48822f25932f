"""Global search on a set, for functions that are cheap to evaluate in batches."""
