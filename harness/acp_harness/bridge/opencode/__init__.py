"""Reads and writes OpenCode's configuration and plugin files."""
