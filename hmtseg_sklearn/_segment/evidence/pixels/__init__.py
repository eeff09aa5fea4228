"""Evidence from a small network that reads each pixel's features."""
