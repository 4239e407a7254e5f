"""Monolingual documents: a module per format, each of which splices translations into the original file."""
