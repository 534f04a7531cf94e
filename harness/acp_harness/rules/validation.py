"""Schema validation. A value is valid if either the stable or the unstable schema accepts it."""

from typing import Any, NamedTuple

from acp_harness.protocol import V1, ProtocolVersion
from acp_harness.protocol.schema import SchemaViolation


class ValidationResult(NamedTuple):
    """How a value deviates from the stable schema."""

    violations: list[SchemaViolation]
    unknown_keys: list[str]
    unstable: bool


def validate_value(
    protocol: ProtocolVersion, type_name: str, value: Any, *, stable: bool
) -> ValidationResult | None:
    """Returns None for a valid stable `value`, the common case, at the cost of one validation."""
    stable_schema = protocol.stable_schema
    try:
        if stable and stable_schema.get_validator(type_name, closed=True)(value):
            return None
        unstable_schema = protocol.unstable_schema
        if unstable_schema.get_validator(type_name, closed=True)(value):
            return ValidationResult([], [], unstable=True)
        schema = stable_schema if stable else unstable_schema
        if unstable_schema.get_validator(type_name)(value) or schema.get_validator(type_name)(
            value
        ):
            unknown_keys = unstable_schema.find_unknown_keys(type_name, value)
            return ValidationResult([], unknown_keys, unstable=not stable)
        return ValidationResult(schema.find_violations(type_name, value), [], unstable=False)
    except ValueError:  # A value that the framer never yields, such as a lone surrogate.
        return ValidationResult([], [], unstable=False)


def matches_type(type_name: str, value: Any, protocol: ProtocolVersion = V1) -> bool:
    """Whether `value` is an instance of the schema type `type_name`, ignoring unknown keys."""
    stable = type_name in protocol.stable_schema.definitions
    result = validate_value(protocol, type_name, value, stable=stable)
    return result is None or not result.violations
