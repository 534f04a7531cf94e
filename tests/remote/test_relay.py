import socket
import subprocess
from urllib.parse import unquote

import pytest

from acp_fake_agent.shims import build_fake_command
from acp_harness.transport.remote.endpoint import Endpoint


@pytest.mark.parametrize("scheme", ["ws", "http"])
def test_input_that_reaches_no_server_is_an_error(scheme):
    with socket.create_server(("127.0.0.1", 0)) as mute_server:
        address = f"127.0.0.1:{mute_server.getsockname()[1]}"
        request = '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}\n'
        command = build_fake_command("--url", f"{scheme}://{address}/acp")
        result = subprocess.run(command, input=request, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == f"acp-fake-agent: the agent at {address} never responded\n"


@pytest.mark.parametrize("token", ["SECRET+q/ab=", "SECRETq%2Bab%3D"])
def test_query_token_is_a_secret_as_sent_and_as_decoded(token):
    secrets = Endpoint(f"ws://127.0.0.1:1/acp?token={token}", {}, True).list_secrets()
    assert {token, unquote(token)} <= set(secrets)
