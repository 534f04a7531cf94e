"""The JSON Schema keywords that `schema_errors` implements. Any other keyword fails the build.

This is a separate module because the build environment has none of the run-time dependencies.
"""

from typing import Final

SUPPORTED_KEYWORDS: Final = frozenset(
    {
        "$ref",
        "additionalProperties",
        "anyOf",
        "const",
        "enum",
        "items",
        "maxLength",
        "maximum",
        "minItems",
        "minLength",
        "minimum",
        "not",
        "properties",
        "required",
        "type",
    }
)
