"""The artifacts: tables, figures and the report."""
