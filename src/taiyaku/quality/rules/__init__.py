"""Checks that need no model. Each tolerates what translators do on purpose."""
