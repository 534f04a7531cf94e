"""The loop's decisions, without I/O. Time and randomness are parameters."""
