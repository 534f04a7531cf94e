"""The version-independent wire format, without I/O: framing, JSON-RPC and transcripts."""
