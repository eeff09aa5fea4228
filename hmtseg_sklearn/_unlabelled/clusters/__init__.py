"""Splitting images into their textures."""
