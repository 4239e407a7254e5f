"""Detects the training pairs that would harm a model: copies, duplicates, extreme lengths and misalignments."""
