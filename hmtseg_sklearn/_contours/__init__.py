"""Contours from the geometric hidden Markov tree of Romberg et al."""
