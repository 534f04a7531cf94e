"""An asyncio client: process, connection, sessions, files, terminals and permissions."""
