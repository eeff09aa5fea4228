"""The layers, threads and controls around a `Project`."""
