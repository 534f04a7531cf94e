"""Parses a YAML scenario into JSON values, and reports errors with their line numbers."""

import json
import re
from typing import Any

import yaml

from acp_fake_agent.runtime.errors import UsageError
from acp_fake_agent.scenario.model import Scenario
from acp_fake_agent.scenario.validators import MAX_DEPTH, TOO_DEEP, ScenarioError, ValuePath

MAX_VALUES = 1_000_000

_SCALARS = {"": None, "~": None, "null": None, "true": True, "false": False}
_SYNTAX_HINTS = {
    "^ *\t": "indent with spaces, not tabs",
    "^[ -]*\xa0|:\xa0": "a no-break space stands where a plain space belongs",
    "^```": "remove the Markdown fence",
    "^ *//": "a comment starts with #, not //",
    "^<{7} ": "a merge conflict is still open",
    ": [^\"'{[]*: ": "text with a colon in it needs quotes",
}
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?([eE][-+]?\d{1,2})?", re.ASCII)


def parse_yaml_scenario(text: str, name: str) -> Scenario:
    """Return the scenario in `text`. Error messages start with `name` and a line number."""
    reader = _Reader()
    try:
        return Scenario(reader.read(text))
    except ScenarioError as error:
        raise UsageError(f"{name}:{reader.find_line(error.value_path)}: {error}") from None
    except yaml.MarkedYAMLError as error:
        raise UsageError(f"{name}:{_describe_syntax_error(text, error)}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UsageError(f"{name}:{line}: not YAML: {error.reason}") from None
    except RecursionError:
        raise UsageError(f"{name}:1: {TOO_DEEP}") from None
    except (ValueError, OverflowError) as error:  # An escape such as \UFFFFFFFF.
        raise UsageError(f"{name}:1: not YAML: {error}") from None


def _describe_syntax_error(text: str, error: yaml.MarkedYAMLError) -> str:
    """Return the line number and cause. The parser often reports the line after the mistake."""
    at = error.problem_mark.line if error.problem_mark else 0
    for index, line in list(enumerate(text.split("\n")))[max(at - 1, 0) : at + 1]:
        for pattern, cause in _SYNTAX_HINTS.items():
            if re.search(pattern, line):
                return f"{index + 1}: not YAML: {cause}"
    return f"{at + 1}: not YAML: {' '.join(filter(None, (error.problem, error.context)))}"


class _Reader:
    """Builds values from YAML's nodes with JSON's scalars, so that `say: no` stays a word."""

    def __init__(self) -> None:
        self._lines: dict[ValuePath, int] = {(): 1}

    def read(self, text: str) -> Any:
        root = yaml.compose(text, yaml.BaseLoader)
        if root is None:
            raise ScenarioError("the file is empty; it needs `steps` or `turns`")
        return self._convert_node(root, ())

    def find_line(self, value_path: ValuePath) -> int:
        """Return the line of the longest prefix of `value_path` that the file contains."""
        if value_path[:1] == ("steps",) and ("steps",) not in self._lines:
            value_path = value_path[1:]
        while value_path not in self._lines:
            value_path = value_path[:-1]
        return self._lines[value_path]

    def _convert_node(self, node: yaml.Node, value_path: ValuePath) -> Any:
        self._lines.setdefault(value_path, node.start_mark.line + 1)
        if len(value_path) > MAX_DEPTH:
            raise ScenarioError(TOO_DEEP, value_path[:3])
        if len(self._lines) > MAX_VALUES:  # Aliases can expand a small file exponentially.
            raise ScenarioError(f"more than the limit of {MAX_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            return [
                self._convert_node(item, (*value_path, index))
                for index, item in enumerate(node.value)
            ]
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, value_path)
        return _convert_scalar(node)

    def _convert_mapping(self, node: yaml.MappingNode, value_path: ValuePath) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ScenarioError("a key must be text; quote text that starts with {", value_path)
            name = _join_surrogates(key.value)
            self._lines[*value_path, name] = key.start_mark.line + 1
            if name in values:
                raise ScenarioError(f"the key {name!r} is given twice", (*value_path, name))
            values[name] = self._convert_node(item, (*value_path, name))
        return values


def _convert_scalar(node: yaml.Node) -> Any:
    if getattr(node, "style", None):
        return _join_surrogates(node.value)
    if _NUMBER.fullmatch(node.value):
        return json.loads(node.value)
    return _SCALARS.get(node.value.lower(), node.value)


def _join_surrogates(text: str) -> str:
    """Joins the surrogate pairs that JSON's escapes leave."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
