"""The kinds of evidence, each with its fit, its costs and its reach."""
