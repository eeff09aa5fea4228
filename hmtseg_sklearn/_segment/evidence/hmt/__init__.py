"""Evidence from each class's hidden Markov tree."""
