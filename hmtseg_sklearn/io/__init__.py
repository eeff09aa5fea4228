"""Reading and writing images, masks and results."""
