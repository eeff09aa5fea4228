"""Saved models: the records of today's format, and what only older formats need."""
