"""What is known at gauges, and which divides each gauge drains."""
