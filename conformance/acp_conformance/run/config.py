"""The configuration of one run. Cases get it from the `run_config` fixture."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Self

from acp_harness.protocol.transports import TransportKind, get_transport_kind
from acp_harness.settings.table import copy_environment
from acp_harness.transport.remote.endpoint import Endpoint, parse_headers
from acp_harness.wire.transcript import AGENT, Side


def get_user_environment() -> dict[str, str]:
    """Return the environment of this process without the `PYTEST_*` variables."""
    return {
        name: value for name, value in copy_environment().items() if not name.startswith("PYTEST_")
    }


def parse_pairs(pairs: Iterable[str]) -> dict[str, str]:
    """Return the mapping that `KEY=VALUE` strings describe."""
    return dict(pair.partition("=")[::2] for pair in pairs)


@dataclass(frozen=True)
class RunConfig:
    """The subject and the options for it. Each worker receives it as JSON."""

    command: tuple[str, ...]
    """The subject's command line, or only the URL of a remote agent."""
    side: Side = AGENT
    """The subject's side of the connection. Only this side is checked."""
    protocol_version: int = field(default=1, kw_only=True)
    """The ACP version that the suite speaks."""
    cwd: str = field(default_factory=os.getcwd)
    """The subject's working directory, against which relative paths in its command resolve."""
    timeout: float = 30.0
    """Seconds to wait for each required event, once the subject has started."""
    startup_timeout: float = 20.0
    """Seconds to wait for the first message of a new process."""
    auth_method: str | None = None
    """The method to log in with when the agent asks for a login."""
    logout: bool = False
    """Whether a case may end the user's login."""
    mock_model: bool = False
    """Whether the agent talks to our loopback model server."""
    free_prompts: bool = False
    """Whether the subject is known to use no model, as the built-in fake is."""
    rules: tuple[str, ...] = ()
    """The ids of the rules to check; empty for all."""
    cases: tuple[str, ...] = ()
    """Patterns for the names of the cases to run; empty for all that the rules need."""
    skipped_rules: tuple[str, ...] = ()
    """The ids of the rules to exclude, even if they are in `rules`."""
    env: tuple[str, ...] = ()
    """`NAME=VALUE` for each variable to add to the subject's environment."""
    plugins: tuple[str, ...] = ()
    """The modules, or absolute paths of files, that declare project rules and cases."""
    preset: str | None = None
    """The mock model's preset, by name or path; by default the command selects it."""
    tools: tuple[str, ...] = ()
    """`STEP=NAME` for each step whose tool the mock model is told."""
    keep_home: bool = False
    """Whether an agent on the mock model gets the user's real home directory."""
    model_log: str | None = None
    """The absolute path of the file to which the mock model appends its requests."""
    saves_traffic: bool = False
    """Whether results include every transcript."""
    config_file: str | None = None
    """The configuration file that gave defaults for the options."""
    headers: tuple[str, ...] = ()
    """`Name: value` for each header to send to a remote agent."""
    ca_file: str | None = None
    """The PEM file with the certificate authorities of a remote agent."""
    shared_files: bool = False
    """Whether a remote agent sees our files at the same paths."""
    remote_cwd: str = "/tmp"
    """The cwd of a remote agent's sessions, unless `shared_files` is set."""

    @property
    def transport(self) -> TransportKind:
        """The transport to the subject."""
        return get_transport_kind(self.command[0] if self.command else "")

    def create_endpoint(self) -> Endpoint:
        """Return the address of a remote agent. Raises `ValueError`."""
        return Endpoint(self.command[0], parse_headers(self.headers), self.ca_file or True)

    @property
    def scripted(self) -> bool:
        """Whether prompts cost nothing and their cues are obeyed."""
        return self.mock_model or self.free_prompts

    def includes_rule(self, rule: str) -> bool:
        """Return whether the run checks `rule`."""
        return (not self.rules or rule in self.rules) and rule not in self.skipped_rules

    def build_environment(self) -> dict[str, str]:
        """Return the subject's environment: the user's, with `env` added."""
        return get_user_environment() | parse_pairs(self.env)

    def to_json(self) -> str:
        """Serialize for `from_json`."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse the output of `to_json`."""
        values = json.loads(text)
        lists = {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
        return cls(**values | lists)
