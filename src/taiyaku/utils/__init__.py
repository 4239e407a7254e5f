"""Errors, file writing, progress and sampling, with no dependency on the rest of the package."""
