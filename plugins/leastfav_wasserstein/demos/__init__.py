"""What `leastfav demo` runs."""
