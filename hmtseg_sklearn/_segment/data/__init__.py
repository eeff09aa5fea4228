"""What `fit` is asked to do, and the labelled windows that it learns from."""
