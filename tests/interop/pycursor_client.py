"""A one-shot client on pycursor-acp, which starts `agent acp` from PATH."""

import asyncio
from pathlib import Path

from cursor_acp import CursorAcpClient


async def main():
    async with CursorAcpClient("dummy-key", Path.cwd()) as client:
        print(await client.prompt("Say hello."))


asyncio.run(main())
