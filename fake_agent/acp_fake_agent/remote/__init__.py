"""The fake on remote transports: `--listen` serves it, and `--url` relays stdio to a server."""
