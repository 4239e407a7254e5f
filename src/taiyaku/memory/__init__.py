"""Translation memories: exact lookup, repair by rule and fuzzy search. Nothing here depends on a model."""
