"""The Haar and dual-tree complex wavelets, and their transformers."""
