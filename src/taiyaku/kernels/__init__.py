"""Tuned tensor operations and device selection."""
