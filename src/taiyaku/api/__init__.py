"""The Python interface that the command line and the server call."""
