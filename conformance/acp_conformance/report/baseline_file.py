"""The baseline file: its format, the migration from format version 1, and its validation."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from acp_conformance.run.selection import describe_unknown_rule, get_rule_ids
from acp_harness.atomic import write_atomically
from acp_harness.rules import RULES
from acp_harness.wire.transcript import Side

MAX_BYTES = 1 << 20
FORMAT_VERSION = 2


class BaselineError(ValueError):
    """A file is not a valid baseline for this run. The message names the file and the cause."""


def normalize_name(name: str) -> str:
    """Return `name` in lower case, with single spaces."""
    return " ".join(name.lower().split())


_NORMALIZED = BeforeValidator(lambda name: normalize_name(name) if isinstance(name, str) else name)
_RuleId = Annotated[str, _NORMALIZED]
_Tool = Annotated[Literal["check", "check-client", "fuzz", "fuzz-client", "lint"], _NORMALIZED]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class KnownFailure(_StrictModel):
    """An accepted failure. Its labels keep it from hiding the same violation in another message."""

    rule: _RuleId
    labels: list[str] | None = Field(default=None, alias="in", min_length=1)
    """The message labels at which it is accepted; any label if None."""
    cases: list[str] | None = None
    """The cases that showed it. A run that skips one of them cannot show that it is fixed."""
    note: str | None = None

    def accepts_label(self, label: str) -> bool:
        return self.labels is None or normalize_name(label) in map(normalize_name, self.labels)


class BaselineSection(_StrictModel):
    """The baseline for one protocol version."""

    known: list[KnownFailure] = []
    passed: dict[_Tool, list[_RuleId]] = {}
    """The rules that passed, by subcommand, because each subcommand exercises different rules."""


class BaselineFile(_StrictModel):
    """The file, in format version 2."""

    version: Literal[2] = 2
    side: Annotated[Side, _NORMALIZED]
    protocol_versions: dict[int, BaselineSection] = {}


class _BaselineFileV1(_StrictModel):
    version: Literal[1]
    side: Annotated[Side, _NORMALIZED]
    known: list[KnownFailure]


def read_baseline(path: str, side: Side, *, requires_plugins: bool = True) -> BaselineFile:
    """Read the baseline for a subject on `side`. Raises `BaselineError` or `OSError`.

    Unless `requires_plugins`, it may list the rules of a plugin that is not loaded.
    """
    with Path(path).open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        baseline = _parse_baseline(data.decode("utf-8-sig"))
        _validate_rules(baseline, side, requires_plugins)
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(map(str, first["loc"])) or "the file"
        raise BaselineError(f"{path} is not a baseline: {location}: {first['msg']}") from None
    except UnicodeDecodeError:
        raise BaselineError(f"{path} is not UTF-8; save it as UTF-8") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise BaselineError(f"{path} is not JSON: {error}") from None
    except ValueError as error:
        raise BaselineError(f"{path}: {error}") from None
    return baseline


def write_baseline(path: str, baseline: BaselineFile) -> None:
    """Write `baseline` with one value per line, for review in a diff."""
    text = baseline.model_dump_json(indent=2, by_alias=True, exclude_none=True)
    write_atomically(path, f"{text}\n".encode())


def _parse_baseline(text: str) -> BaselineFile:
    match value := json.loads(text, object_pairs_hook=_reject_duplicate_keys):
        case {"rules": _, "exit_code": _}:
            raise ValueError("it is a --json report; --update-baseline writes a baseline")
        case {"version": int(version)} if version > FORMAT_VERSION:
            raise ValueError(f"its format is version {version}; upgrade acp-harness to read it")
        case {"version": 2}:
            return BaselineFile.model_validate(value)
    old = _BaselineFileV1.model_validate(value)
    return BaselineFile(side=old.side, protocol_versions={1: BaselineSection(known=old.known)})


def _validate_rules(baseline: BaselineFile, side: Side, requires_plugins: bool) -> None:
    if baseline.side != side:
        raise ValueError(f"it is the baseline of the {baseline.side} side, not the {side} side")
    rule_ids, prefixes = get_rule_ids(side), {id.partition(".")[0] for id in RULES}
    for section in baseline.protocol_versions.values():
        passed = (rule for rules in section.passed.values() for rule in rules)
        for rule in (*(entry.rule for entry in section.known), *passed):
            is_project_rule = "." in rule and rule.partition(".")[0] not in prefixes
            if rule not in rule_ids and (requires_plugins or not is_project_rule):
                hint = " A project's rule needs its --plugin." * is_project_rule
                raise ValueError(describe_unknown_rule(rule, side) + hint)


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A bad merge can repeat a key, and `json` would silently keep the last value."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"one object has the key {key!r} twice")
    return dict(pairs)
