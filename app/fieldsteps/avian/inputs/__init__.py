"""From users' tables to checked arrays."""
