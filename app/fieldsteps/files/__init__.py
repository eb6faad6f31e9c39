"""Reading and writing tables, for all apps."""
