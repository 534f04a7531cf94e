"""Our own `Client` with every service, on v1 and v2. Each argument names a defect to enable."""

import asyncio
import sys

from acp_harness import Client
from acp_harness.client.files import Files
from acp_harness.client.terminals import Terminals

read_file, cached_results = Files.read, {}


def read_from_cache(files, params, roots):
    return cached_results.setdefault(params["path"], read_file(files, params, roots))


async def kill_every_terminal(terminals, params):
    for terminal in list(terminals._terminals.values()):
        await terminal.kill_command()
    return {}


async def run_turn(protocol_version):
    services = {"permissions": "allow", "files": True, "terminals": True}
    async with Client(["agent", "acp"], protocol_version=protocol_version, **services) as client:
        await (await client.new_session()).prompt("Hello.")


if "caches-reads" in sys.argv:
    Files.read = read_from_cache
if "kills-every-terminal" in sys.argv:
    Terminals.handle_kill = kill_every_terminal
asyncio.run(run_turn(2 if "v2" in sys.argv else 1))
