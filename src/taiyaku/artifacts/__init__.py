"""The model directory: its schema, saving, loading and format migrations."""
