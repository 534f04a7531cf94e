"""OpenCode's plugin, run by Node, with real servers behind it."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack
from urllib.parse import unquote, urlsplit

import psutil
import pytest

from conformance.bridge.server_fixture import BridgeClient
from conformance.bridge.support import HERE, build_variables, covers
from tests.support.processes import TIMEOUT_SECONDS, is_running, wait_until

NODE = shutil.which("node")

pytestmark = pytest.mark.skipif(not NODE, reason="needs Node 18 or later")


class PluginHost:
    """A Node process that has loaded the plugin, as OpenCode would."""

    def __init__(self, process):
        self.process = process

    def call_hook(self, action, argument=None):
        print(json.dumps([action, argument]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def configure_port(self, port):
        """Return the port that the plugin selects when the configuration names `port`."""
        provider = {"options": {"baseURL": f"http://127.0.0.1:{port}/v1"}}
        config = self.call_hook("config", {"provider": {"cursor-acp": provider}})
        address = config["provider"]["cursor-acp"]["options"]["baseURL"]
        return int(re.fullmatch(r"http://127\.0\.0\.1:(\d+)/v1", address)[1])

    @property
    def server_pids(self):
        """The pids of the servers that it has started."""
        return [child.pid for child in psutil.Process(self.process.pid).children()]

    def stop_process(self, *, killed=False):
        servers = self.server_pids
        self.process.kill() if killed else self.process.stdin.close()
        self.process.wait(TIMEOUT_SECONDS)
        wait_until(lambda: not any(map(is_running, servers)))


@pytest.fixture
def start_host(cli_environment):
    cli_environment.run_command("install", "--skip-models")
    with ExitStack() as hosts:

        def load_plugin(project="project", **variables):
            (directory := cli_environment.home / project).mkdir(exist_ok=True)
            (directory / "click.py").write_text("raise SystemExit('shadowed by the project')")
            process = subprocess.Popen(
                [NODE, HERE / "plugin_host.mjs", cli_environment.plugin, directory],
                cwd=directory,
                env=cli_environment.env | build_variables(MODEL_AUTO_REFRESH="false", **variables),
                text=True,
                **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
            )
            hosts.enter_context(process)
            hosts.callback(process.kill)
            return PluginHost(process)

        yield load_plugin


def get_workspace_name(port):
    health = json.loads(BridgeClient(port).send_request("GET", "/health").body)
    return health["workspaceDirectory"].rpartition("/")[2]


@covers("PLUG-1", "PLUG-3")
def test_plugin_is_inactive_without_provider(start_host, snapshot):
    host = start_host()
    others = {"provider": {"other": {}}}
    assert [host.call_hook("config", config) for config in ({}, others)] == [{}, others]
    assert (host.call_hook("headers", "cursor-acp"), host.server_pids) == ({}, [])
    keys = [host.call_hook("key", stored) for stored in ({"type": "api", "key": "k"}, {}, None)]
    assert (host.call_hook("shape"), keys) == snapshot


@covers("PLUG-1", "PLUG-2", "PLUG-3", "CFG-2")
@pytest.mark.parametrize("killed", [False, True], ids=["quit", "killed"])
def test_server_exits_with_opencode(start_host, cli_environment, killed, snapshot):
    host = start_host(LOG_CONSOLE="1")
    port = host.configure_port(0)
    headers = host.call_hook("headers", "cursor-acp")
    status = BridgeClient(port, headers.pop("X-Bridge-Token")).send_request("GET", "/models").status
    assert unquote(headers.pop("X-OpenCode-Directory")) == str(cli_environment.home / "project")
    facts = get_workspace_name(port), len(host.server_pids), host.call_hook("headers", "other")
    assert (status, headers, facts) == snapshot
    assert "INFO Listening" in host.process.stderr.readline()
    host.stop_process(killed=killed)


@covers("PLUG-2", "PLUG-4", "CFG-7")
def test_a_server_is_shared_within_a_workspace_and_started_again(start_host, snapshot):
    first, second, other = start_host(), start_host(), start_host("other")
    port = first.configure_port(0)
    unshared = start_host(REUSE_EXISTING_PROXY="false")
    shared = [host.configure_port(port) == port for host in (second, other, unshared)]
    assert (shared, get_workspace_name(other.configure_port(port))) == snapshot
    first.stop_process()
    assert "X-Bridge-Token" in second.call_hook("headers", "cursor-acp")
    assert get_workspace_name(port) == "project"


@covers("PLUG-4")
def test_nothing_is_sent_to_another_workspace_that_took_the_port(start_host, snapshot):
    first, second, other = start_host(), start_host(), start_host("other")
    port = second.configure_port(first.configure_port(0))
    first.stop_process()
    assert other.configure_port(port) == port
    assert str(second.call_hook("headers", "cursor-acp")).replace(str(port), "N") == snapshot


@covers("PLUG-2")
def test_failed_start_is_reported_at_first_request(start_host, cli_environment, snapshot):
    host = start_host(SDK_RUNNER_PATH="~/absent")
    with socket.create_server(("127.0.0.1", 0)) as busy_socket:
        assert host.configure_port(busy_socket.getsockname()[1]) == busy_socket.getsockname()[1]
        assert cli_environment.normalize_output(host.call_hook("headers", "cursor-acp")) == snapshot


@covers("PLUG-5")
def test_version_2_starts_a_server_on_first_use_and_stops_it_on_unload(start_host, snapshot):
    host = start_host()
    assert (host.call_hook("v2Request", ["other", "u"]), host.server_pids) == snapshot
    with socket.create_server(("127.0.0.1", 0)) as busy:
        configured = f"http://127.0.0.1:{busy.getsockname()[1]}/v1"
        requests = [host.call_hook("v2Request", ["cursor-acp", configured]) for _ in range(2)]
    assert requests[0] == requests[1]
    port, token = urlsplit(requests[0]["baseURL"]).port, requests[0]["headers"]["X-Bridge-Token"]
    status = BridgeClient(port, token).send_request("GET", "/models").status
    assert (status, get_workspace_name(port), sorted(requests[0]["headers"])) == snapshot
    [server] = host.server_pids
    host.call_hook("v2Unload")
    wait_until(lambda: not is_running(server))


@covers("PLUG-6")
def test_models_accept_images_unless_configured_otherwise(start_host, snapshot):
    models = {"auto": {}, "text": {"attachment": False, "modalities": {"input": ["text"]}}}
    provider = {"options": {"baseURL": "http://127.0.0.1:0/v1"}, "models": models}
    config = start_host().call_hook("config", {"provider": {"cursor-acp": provider}})
    assert config["provider"]["cursor-acp"]["models"] == snapshot
