"""Readers of corpora and translatable documents, one module per file format."""
