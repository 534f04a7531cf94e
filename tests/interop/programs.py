"""The real programs of others that we test against, and the sandbox in which they run.

Node programs are installed on first use into `.peers/`, at pinned versions and without install
scripts. They run with a clean environment, a temporary home and no network but loopback:

    run_offline(["acp-harness", "check", "--", *get_typescript_agent_command()], home=tmp_path)
"""

import fcntl
import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import zlib
from contextlib import contextmanager
from functools import cache
from pathlib import Path

PEERS = Path(__file__).parents[2] / ".peers"

PACKAGES = {
    "typescript-sdk": {
        "@agentclientprotocol/sdk": "2.16.1",
        "sdk-with-examples": "npm:@agentclientprotocol/sdk@1.9.0",
        "ws": "^8",
        "zod": "^4",
    },
    "opencode": {"opencode-ai": "1.19.5"},
    "opencode2": {"@opencode/cli": "2.2.5"},
    "gemini": {"@google/gemini-cli": "0.72.0"},
    "claude": {"@agentclientprotocol/claude-agent-acp": "0.119.2"},
    "codex": {"@agentclientprotocol/codex-acp": "2.18.0", "@openai/codex": "0.180.0"},
    "acpx": {"acpx": "0.19.1"},
    "copilot": {"@github/copilot": "1.0.102"},
    "qwen": {"@qwen-code/qwen-code": "0.35.1"},
    "kimi": {"@moonshot-ai/kimi-code": "2.1.0"},
    "kilo": {"@kilocode/cli": "7.11.6"},
    "ai-provider": {"@mcpc-tech/acp-ai-provider": "0.2.9", "ai": "^6", "zod": "^4"},
}
PYTHON_PACKAGES = {
    "fast-agent": "fast-agent-mcp==0.10.48",
    "vibe": "mistral-vibe==3.0.2",
    "openhands": "openhands-sdk==1.73.1",
}
MACHINE = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())


@cache
def find_node_directory():
    """Return the directory of Node 22 or later: the user's, or else one from conda-forge."""
    if node := shutil.which("node"):
        version = subprocess.check_output([node, "--version"], text=True)
        if int(version[1:].split(".")[0]) >= 22:
            return Path(node).parent
    return install_conda_package("nodejs=22") / "bin"


@contextmanager
def open_install_directory(name, requirement):
    """Yield the directory for `requirement`, and whether it still has to be installed."""
    directory = PEERS / f"{name}-{zlib.crc32(requirement.encode()):08x}"
    PEERS.mkdir(exist_ok=True)
    with open(f"{directory}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield directory, not (directory / "installed").exists()
        (directory / "installed").touch()


def install_conda_package(requirement):
    """Return the prefix of a conda-forge package."""
    with open_install_directory("conda", requirement) as (prefix, is_missing):
        if is_missing:
            if not shutil.which("micromamba"):
                raise RuntimeError(f"micromamba is needed to install {requirement}.")
            command = [
                "micromamba",
                "create",
                "-qy",
                "-p",
                prefix,
                "-c",
                "conda-forge",
                requirement,
            ]
            subprocess.run(command, check=True)
    return prefix


def install_node_package(name):
    """Return the `node_modules` directory of one entry of `PACKAGES`."""
    manifest = json.dumps({"private": True, "dependencies": PACKAGES[name]})
    with open_install_directory(name, manifest) as (directory, is_missing):
        if is_missing:
            directory.mkdir(exist_ok=True)
            (directory / "package.json").write_text(manifest)
            path = f"{find_node_directory()}{os.pathsep}{os.environ['PATH']}"
            command = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"]
            subprocess.run(command, cwd=directory, env=os.environ | {"PATH": path}, check=True)
    return directory / "node_modules"


def install_python_package(name):
    """Return the `bin` directory of one entry of `PYTHON_PACKAGES`, installed on Python 3.13."""
    python = install_conda_package("python=3.13") / "bin/python"
    with open_install_directory(name, PYTHON_PACKAGES[name]) as (directory, is_missing):
        if is_missing:
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--clear", "--python", python, directory], check=True)
            install = ["pip", "install", "--compile-bytecode", "--python", directory]
            subprocess.run([*uv, *install, PYTHON_PACKAGES[name]], check=True)
    return directory / "bin"


def load_official_schema(version):
    """Return the official stable JSON Schema of `version`. Only the TypeScript SDK ships it."""
    path = (
        install_node_package("typescript-sdk")
        / f"@agentclientprotocol/sdk/schema/v{version}/schema.json"
    )
    return json.loads(path.read_text())


def install_typescript_script(name, source):
    """Return the command of the module `source`, saved where it can import the TypeScript SDK."""
    script = install_node_package("typescript-sdk").parent / f"{name}.mjs"
    if not script.exists() or script.read_text() != source:
        script.write_text(source)
    return [str(find_node_directory() / "node"), str(script)]


def get_typescript_agent_command(example="agent"):
    """An example agent of the TypeScript SDK. The current SDK has none; older ones run on it."""
    examples = install_node_package("typescript-sdk") / "sdk-with-examples/dist/examples"
    source = (examples / f"{example}.js").read_text()
    source = source.replace('"../acp.js"', '"@agentclientprotocol/sdk"')
    source = source.replace('"../v2/acp.js"', '"@agentclientprotocol/sdk/experimental/v2"')
    return install_typescript_script(example, source)


def get_typescript_client_command():
    """A small v2 client of ours on the official TypeScript SDK."""
    source = Path(__file__).with_name("sdk_v2_client.mjs").read_text()
    return [*install_typescript_script("sdk_v2_client", source), "{agent}", "acp"]


def get_python_agent_command(script="sdk_agent"):
    """A small agent of ours on the official Python SDK."""
    return [sys.executable, str(Path(__file__).with_name(f"{script}.py"))]


def get_python_client_command():
    """A small v2 client of ours on the official Python SDK."""
    return [sys.executable, str(Path(__file__).with_name("sdk_v2_client.py")), "{agent}", "acp"]


def get_opencode_command():
    """The OpenCode binary; add `acp` or `run`."""
    return [str(install_node_package("opencode") / f"opencode-linux-{MACHINE}/bin/opencode")]


def get_opencode2_command():
    """The binary of OpenCode 2."""
    return [str(install_node_package("opencode2") / f"@opencode/cli-linux-{MACHINE}/bin/opencode")]


def get_node_command(package, program, *arguments):
    return [str(install_node_package(package) / ".bin" / program), *arguments]


def get_python_command(package, program, *arguments):
    return [str(install_python_package(package) / program), *arguments]


def get_claude_command():
    return get_node_command("claude", "claude-agent-acp")


def get_acpx_command():
    return get_node_command("acpx", "acpx")


def get_pycursor_client_command():
    """A small client of ours on pycursor-acp."""
    return [sys.executable, str(Path(__file__).with_name("pycursor_client.py"))]


AGENTS = {
    "python-sdk": get_python_agent_command,
    "typescript-sdk": get_typescript_agent_command,
    "python-v2-sdk": lambda: get_python_agent_command("sdk_v2_agent"),
    "typescript-dual-sdk": lambda: get_typescript_agent_command("dual-version-agent"),
    "opencode": lambda: [*get_opencode_command(), "acp"],
    "gemini": lambda: get_node_command("gemini", "gemini", "--acp"),
    "claude": get_claude_command,
    "codex": lambda: get_node_command("codex", "codex-acp"),
    "copilot": lambda: get_node_command("copilot", "copilot", "--acp", "--stdio"),
    "qwen": lambda: get_node_command("qwen", "qwen", "--acp"),
    "kimi": lambda: get_node_command("kimi", "kimi", "acp"),
    "kilo": lambda: [
        str(install_node_package("kilo") / f"@kilocode/cli-linux-{MACHINE}/bin/kilo"),
        "acp",
    ],
    "fast-agent": lambda: get_python_command("fast-agent", "fast-agent-acp", "--shell"),
    "vibe": lambda: get_python_command("vibe", "vibe-acp"),
}
CLIENTS = {
    "acpx": lambda: [
        *get_acpx_command(),
        "--agent",
        "{agent} acp",
        "--approve-all",
        "exec",
        "Say hello.",
    ],
    "pycursor-acp": get_pycursor_client_command,
    "python-v2-client": get_python_client_command,
    "typescript-v2-client": get_typescript_client_command,
}


def build_subject_arguments(name):
    """Return the arguments after `check` or `fuzz` for the agent or client `name`."""
    needs_model = name in AGENTS and not name.endswith("-sdk")
    return ["--mock-model"] * needs_model + ["--", *(AGENTS | CLIENTS)[name]()]


def build_check_arguments(name):
    """Return the arguments of a full check. A logout is harmless in the sandbox."""
    return ["--logout"] * (name in AGENTS) + build_subject_arguments(name)


def build_mocked_command(name):
    """Return the command that runs the agent `name` on its own mock model."""
    return [sys.executable, "-m", "acp_fake_agent.model", *AGENTS[name]()]


def wrap_to_await_cassette(cassette, client):
    """Make the sandbox wait for `cassette`, which a killed recorder saves after `client` exits."""
    return ["sh", "-c", f'"$@" && until test -e {cassette}; do sleep 0.05; done', "sh", *client]


def build_clean_environment(home, **extra):
    """Return an environment with only `home` and a PATH of our commands, Node and system tools."""
    path = [
        sysconfig.get_path("scripts"),
        str(find_node_directory()),
        "/usr/sbin",
        "/usr/bin",
        "/bin",
    ]
    return {"PATH": os.pathsep.join(path), "HOME": str(home), "LANG": "C.UTF-8"} | extra


def wrap_in_sandbox(command):
    """Wrap `command` in new network and PID namespaces, so that its children end with it."""
    unshare = ["unshare", "-rn", "--pid", "--fork", "--kill-child", "--mount-proc"]
    # The shell stays as process 1 and reaps orphans.
    return [*unshare, "sh", "-c", 'ip link set lo up && "$@"; exit', "sh", *map(str, command)]


def run_offline(command, *, home, cwd=None, env=None, timeout=170, input=""):
    """Run `command` in the sandbox. It must start any mock server itself."""
    cwd = cwd or home
    return subprocess.run(
        wrap_in_sandbox(command),
        cwd=cwd,
        env=build_clean_environment(home, PWD=str(cwd), **(env or {})),
        input=input,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
