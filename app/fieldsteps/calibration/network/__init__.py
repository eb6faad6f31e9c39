"""Many bores at once: their fits, their status and outlook, and one report."""
