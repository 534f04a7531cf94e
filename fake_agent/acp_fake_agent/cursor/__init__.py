"""The command line, print mode and ACP behaviour of Cursor's CLI, from published recordings."""
