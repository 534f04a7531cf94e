"""Validators for scenario values. Each returns the normalized value or raises `ScenarioError`.

Importing pydantic would take five times as long as the fake's whole start.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from acp_fake_agent.runtime.errors import UsageError, format_suggestion

ValuePath: TypeAlias = tuple[str | int, ...]
Validator: TypeAlias = Callable[[Any, ValuePath], Any]
Fields: TypeAlias = Mapping[str, tuple[Validator, Any]]
"""The validator and the default of each key."""

REQUIRED: Any = object()
MAX_DEPTH = 100
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"


class ScenarioError(UsageError):
    """A scenario or cue is invalid. `value_path` is the path of the invalid value."""

    def __init__(self, cause: str, value_path: ValuePath = ()) -> None:
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in value_path)
        super().__init__(f"{path.lstrip('.')}: {cause}" if value_path else cause)
        self.cause = cause
        self.value_path = value_path


def build_type_error(expected: str, value: Any, value_path: ValuePath) -> ScenarioError:
    """Return the error for a `value` that is not of the `expected` type."""
    kinds = {dict: "a mapping", list: "a list", type(None): "nothing"}
    return ScenarioError(
        f"expected {expected}, got {kinds.get(type(value)) or repr(value)[:60]}", value_path
    )


def validate_json(value: Any, value_path: ValuePath, depth: int = 0) -> Any:
    """Accept any JSON value up to `MAX_DEPTH` levels."""
    if len(value_path) + depth > MAX_DEPTH:
        raise ScenarioError(TOO_DEEP, value_path)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            validate_json(item, value_path, depth + 1)
    return value


def validate_text(value: Any, value_path: ValuePath) -> str:
    if isinstance(value, str):
        return value
    raise build_type_error(
        "text (put it in quotes)" if value is not None else "text", value, value_path
    )


def validate_boolean(value: Any, value_path: ValuePath) -> bool:
    if isinstance(value, bool):
        return value
    raise build_type_error("true or false", value, value_path)


def build_number_validator(low: float, high: float, *, whole: bool = False) -> Validator:
    """Return a validator for a number from `low` to `high`; an integer if `whole` is set."""

    def validate_value(value: Any, value_path: ValuePath) -> Any:
        if type(value) in ((int,) if whole else (int, float)) and low <= value <= high:
            return value
        kind = "a whole number" if whole else "a number"
        raise build_type_error(f"{kind} from {low} to {high}", value, value_path)

    return validate_value


validate_seconds = build_number_validator(0, 10**6)
validate_count = build_number_validator(0, 10**12, whole=True)


def validate_mapping(value: Any, value_path: ValuePath) -> dict[str, Any]:
    if isinstance(value, dict):
        validate_json(value, value_path)
        return value
    raise build_type_error("a mapping", value, value_path)


def normalize_key(word: Any) -> str:
    """Return `word` in lower case, with underscores for hyphens."""
    return str(word).strip().lower().replace("-", "_")


def build_choice_validator(*choices: str) -> Validator:
    """Return a validator for one of `choices`, in any letter case."""

    def validate_value(value: Any, value_path: ValuePath) -> str:
        if normalize_key(value) in choices:
            return normalize_key(value)
        raise ScenarioError(
            f"unknown value {value!r}{format_suggestion(value, choices)}", value_path
        )

    return validate_value


def build_list_validator(validate_item: Validator) -> Validator:
    """Return a validator for a list whose elements pass `validate_item`."""

    def validate_value(value: Any, value_path: ValuePath) -> list[Any]:
        if not isinstance(value, list | tuple):
            raise build_type_error("a list", value, value_path)
        return [validate_item(element, (*value_path, index)) for index, element in enumerate(value)]

    return validate_value


def build_record_validator(fields: Fields, *, short: bool = True) -> Validator:
    """Return a validator for a mapping of `fields`. With `short`, a scalar sets the first field."""

    def validate_value(value: Any, value_path: ValuePath) -> dict[str, Any]:
        if isinstance(value, dict):
            provided = _index_by_key(value, fields, value_path)
        elif short and (fields or value is None):
            provided = dict.fromkeys(list(fields)[:1], (value, value_path))
        else:
            raise build_type_error("a mapping" if fields else "nothing", value, value_path)
        values = {}
        for key, (validate_item, default) in fields.items():
            if key in provided and provided[key][0] is not None:
                values[key] = validate_item(*provided[key])
            elif default is REQUIRED:
                raise ScenarioError(f"{key!r} is missing", value_path)
            else:
                values[key] = default
        return values

    return validate_value


def _index_by_key(
    value: dict[str, Any], fields: Fields, value_path: ValuePath
) -> dict[str, tuple[Any, ValuePath]]:
    provided = {}
    for key, item in value.items():
        if normalize_key(key) not in fields:
            raise ScenarioError(
                f"unknown key {key!r}{format_suggestion(key, fields)}", (*value_path, key)
            )
        if normalize_key(key) in provided:
            raise ScenarioError(f"the key {key!r} is given twice", (*value_path, key))
        provided[normalize_key(key)] = (item, (*value_path, key))
    return provided
