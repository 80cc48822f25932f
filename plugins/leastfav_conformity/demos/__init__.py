"""The examples behind ``leastfav demo``, and their data."""
