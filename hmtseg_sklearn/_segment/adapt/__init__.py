"""Allowing for the conditions under which each image was taken."""
