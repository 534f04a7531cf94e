"""A client for recordings: a reply, a command that is allowed, and a cancel."""

import asyncio
import sys

from acp_fake_agent import cues
from acp_harness import Client


async def run_conversation(command, cwd="."):
    """Return the results of the three turns."""
    async with Client(command, cwd=cwd, permissions="allow", timeout=120) as client:
        session = await client.new_session()
        said = await session.prompt(cues.prompt({"say": "Hello."}))
        ran = await session.prompt(cues.prompt({"run": "touch done"}, {"say": "Done."}))
        async for update in session.stream(cues.prompt({"say": "Wait."}, "stall")):
            if "Wait." in update.text:
                session.cancel()
        return said, ran, session.last_result


if __name__ == "__main__":
    asyncio.run(run_conversation(sys.argv[1:]))
