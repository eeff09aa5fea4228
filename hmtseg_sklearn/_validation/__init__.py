"""Checking users' images, labels and parameters."""
