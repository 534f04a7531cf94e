"""Step execution, and its effects on files, processes and MCP servers."""
