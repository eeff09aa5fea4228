"""Finding what is unlike good texture."""
