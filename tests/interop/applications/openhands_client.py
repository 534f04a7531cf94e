"""An application on the OpenHands SDK, which starts Claude's adapter through npx."""

import os
import sys

from openhands.sdk import Conversation
from openhands.sdk.agent import ACPAgent

prompt, *server_command = sys.argv[1:]
agent = ACPAgent(
    acp_command=["npx", "-y", "@agentclientprotocol/claude-agent-acp"],
    acp_session_mode="default",
    mcp_config={"review": {"command": server_command[0], "args": server_command[1:]}},
)
conversation = Conversation(agent=agent, workspace=os.getcwd())
conversation.send_message(prompt)
conversation.run()
conversation.close()
