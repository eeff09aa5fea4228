"""From costs to labels and probabilities."""
