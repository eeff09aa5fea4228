"""The segmenter: evidence for each class, decoded into labels."""
