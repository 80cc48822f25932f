"""Read the table in a CSV file. A line that could be data is never passed over unasked."""
