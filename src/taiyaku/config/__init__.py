"""The configuration schema, its loader and the built-in recipes."""
