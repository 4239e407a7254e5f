"""Error detection without a reference."""
