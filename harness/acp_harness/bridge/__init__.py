"""`cursor-bridge`: Cursor's models behind an OpenAI-compatible server."""
