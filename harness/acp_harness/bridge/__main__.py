"""`cursor-bridge`, as OpenCode's plugin starts it."""

from acp_harness.bridge.cli import main

main()
