"""The estimators: they validate, hold fitted arrays and call the methods."""
