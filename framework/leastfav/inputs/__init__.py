"""What users pass: errors, arrays, and the labels of data frames."""
