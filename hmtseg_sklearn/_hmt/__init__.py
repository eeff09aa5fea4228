"""The hidden Markov tree of one texture: its density, and EM."""
