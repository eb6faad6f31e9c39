"""The numerical work, on arrays and numbers alone."""
