"""Maps of features for each pixel, and the transformers that give them."""
