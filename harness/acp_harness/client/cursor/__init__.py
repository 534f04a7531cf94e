"""Cursor-specific behavior, and the API of pycursor-acp on top of `Client`."""
