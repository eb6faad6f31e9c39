"""Avian clustering: where tracked birds gather."""
