"""Wavelet pyramids, quadtree inference, tiles and label maps: arrays in, arrays out."""
