"""`mcptool`, as the server starts it."""

from acp_harness.bridge.mcptool import main

main()
