"""Learning from images that have no labels: their textures, and their defects."""
