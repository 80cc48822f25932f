"""Work shared among processes or a cluster."""
