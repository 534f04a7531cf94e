"""The keys of a scenario, and the selection of steps for a prompt."""

import re
from collections.abc import Callable
from typing import Any

from acp_fake_agent.runtime.errors import format_suggestion
from acp_fake_agent.scenario.steps import Step, read_steps
from acp_fake_agent.scenario.validators import (
    REQUIRED,
    Fields,
    ScenarioError,
    Validator,
    ValuePath,
    build_choice_validator,
    build_list_validator,
    build_number_validator,
    build_record_validator,
    normalize_key,
    validate_boolean,
    validate_count,
    validate_json,
    validate_mapping,
    validate_seconds,
    validate_text,
)
from acp_harness.protocol import VERSIONS

PROFILES = ("2026.06", "2026.08", "2026.10")
COMMANDS = ("about", "create_chat", "login", "logout", "models", "status", "version")
STARTUP_STEPS = ("delay", "stderr", "raw", "split", "crash", "hang")


def _validate_profile(value: Any, value_path: ValuePath) -> Any:
    # Unquoted, 2026.10 is the number 2026.1.
    return build_choice_validator(*PROFILES)(
        f"{value:.2f}" if isinstance(value, float) else value, value_path
    )


def _validate_pattern(value: Any, value_path: ValuePath) -> re.Pattern[str]:
    try:
        return re.compile(validate_text(value, value_path))
    except (re.error, OverflowError, RecursionError) as error:
        raise ScenarioError(f"not a regular expression: {error}", value_path) from None


def _build_method_map_validator(item: Validator) -> Validator:
    def validate_value(value: Any, value_path: ValuePath) -> dict[str, Any]:
        known = [
            name
            for version in VERSIONS.values()
            for name, method in version.methods.items()
            if method.sender != "agent"
        ]
        known.append("session/set_model")
        for name in validate_mapping(value, value_path):
            if name not in known and not str(name).startswith(("_", "cursor/")):
                hint = format_suggestion(name, known)
                raise ScenarioError(f"unknown method {name!r}{hint}", (*value_path, name))
        return {name: item(element, (*value_path, name)) for name, element in value.items()}

    return validate_value


_TURN: Fields = {
    "steps": (read_steps, REQUIRED),
    "when": (validate_text, None),
    "match": (_validate_pattern, None),
    "times": (validate_count, None),
}
_MODEL: Fields = {"id": (validate_text, REQUIRED), "name": (validate_text, None)}
_COMMAND: Fields = {
    "stdout": (validate_text, ""),
    "stderr": (validate_text, ""),
    "status": (build_number_validator(0, 255, whole=True), 0),
    "delay": (validate_seconds, 0),
}
KEYS: Fields = {
    "steps": (read_steps, None),
    "turns": (build_list_validator(build_record_validator(_TURN)), ()),
    "title": (validate_text, None),
    "profile": (_validate_profile, None),
    "protocol_versions": (build_list_validator(build_number_validator(1, 2, whole=True)), ()),
    "concurrent_prompts": (build_choice_validator("hold", "insert"), "hold"),
    "startup": (lambda value, value_path: read_steps(value, value_path, allowed=STARTUP_STEPS), ()),
    "before": (_build_method_map_validator(read_steps), {}),
    "after": (_build_method_map_validator(read_steps), {}),
    "results": (_build_method_map_validator(validate_json), {}),
    "capabilities": (validate_mapping, None),
    "logged_in": (validate_boolean, None),
    "trusted": (validate_boolean, False),
    "api_key": (validate_text, None),
    "ignore": (build_list_validator(build_choice_validator("eof", "sigterm", "sigint")), ()),
    "models": (build_list_validator(build_record_validator(_MODEL)), None),
    "commands": (
        build_record_validator(
            dict.fromkeys(COMMANDS, (build_record_validator(_COMMAND), None)), short=False
        ),
        {},
    ),
}


class Scenario:
    """A validated scenario. A top-level list is read as `steps`."""

    def __init__(self, value: Any) -> None:
        self.source: dict[str, Any] = {"steps": value} if isinstance(value, list) else value
        keys = build_record_validator(KEYS, short=False)(self.source, ())
        self.source = {normalize_key(key): item for key, item in self.source.items()}
        self.steps: list[Step] | None = keys["steps"]
        self.turns: list[dict[str, Any]] = keys["turns"]
        self.profile: str | None = keys["profile"]
        self.protocol_versions: list[int] = keys["protocol_versions"]
        self.concurrent_prompts: str = keys["concurrent_prompts"]
        self.startup: list[Step] = keys["startup"]
        self.before: dict[str, list[Step]] = keys["before"]
        self.after: dict[str, list[Step]] = keys["after"]
        self.results: dict[str, Any] = keys["results"]
        self.capabilities: dict[str, Any] | None = keys["capabilities"]
        self.api_key: str | None = keys["api_key"]
        self.logged_in: bool = not self.api_key if keys["logged_in"] is None else keys["logged_in"]
        self.trusted: bool = keys["trusted"]
        self.ignore: list[str] = keys["ignore"]
        self.commands: dict[str, dict[str, Any] | None] = keys["commands"]
        self.models: dict[str, str] | None = None
        if keys["models"] is not None:
            self.models = {model["id"]: model["name"] or model["id"] for model in keys["models"]}

    @property
    def scripted(self) -> bool:
        """Whether the scenario has steps. The default agent then sends no updates of its own."""
        return bool(self.steps is not None or self.turns or self.before or self.after)

    def select_steps(
        self, prompt: str, increment_count: Callable[[int], int]
    ) -> tuple[list[Step], dict[str, str]] | None:
        """Return the steps for `prompt` and the groups of the turn's `match`, or None.

        `increment_count(index)` counts one use of that turn and returns the total.
        """
        for index, turn in enumerate(self.turns):
            match = turn["match"] and turn["match"].search(prompt)
            if (turn["match"] and not match) or (turn["when"] or "") not in prompt:
                continue
            times = turn["times"]
            if times is None and turn["when"] is None and turn["match"] is None:
                times = 1
            if times is None or increment_count(index) <= times:
                return turn["steps"], _get_match_groups(match) if match else {}
        return None if self.steps is None else (self.steps, {})


def _get_match_groups(match: re.Match[str]) -> dict[str, str]:
    numbered = {str(index): group for index, group in enumerate(match.groups(""), 1)}
    return numbered | match.groupdict("")
