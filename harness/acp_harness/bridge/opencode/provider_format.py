"""Converts the provider entry between OpenCode 2's native format and version 1's format.

Both versions read the version 1 entry under `provider`, and `install` writes that. A user of
OpenCode 2 may have migrated it to `providers`. The rest of the bridge sees only version 1's format.
"""

from typing import Any

from acp_harness.bridge.policy.values import Json, omit_keys
from acp_harness.wire.json_access import get_object, get_objects, get_string

_PROVIDER_KEYS = {"npm": "package", "options": "settings"}


def convert_from_native(provider: Json) -> Json:
    """Return the native `provider` in version 1's format."""
    converted = _rename_keys(provider, {native: key for key, native in _PROVIDER_KEYS.items()})
    if isinstance(models := provider.get("models"), dict):
        converted["models"] = {key: _convert_model(model) for key, model in models.items()}
    return converted


def update_native_provider(provider: Json, changes: Json) -> Json:
    """Return the native `provider` with `changes`, which are in version 1's format, applied."""
    changes = _rename_keys(changes, _PROVIDER_KEYS)
    if "package" in changes:
        changes["package"] = provider.get("package", f"aisdk:{changes['package']}")
    if "models" in changes:
        changes["models"] = {
            key: _update_native_model(get_object(provider, "models", key), model)
            for key, model in changes["models"].items()
        }
    return provider | changes


def _convert_model(model: Any) -> Any:
    if not isinstance(model, dict):
        return model
    converted = _rename_keys(model, {"body": "options"})
    if "variants" in model:
        variants = _index_variants(model).items()
        converted["variants"] = {key: get_object(variant, "body") for key, variant in variants}
    return converted


def _update_native_model(native: Json, model: Any) -> Any:
    if not isinstance(model, dict):
        return model
    updated = _rename_keys(omit_keys(model, "variants"), {"options": "body"})
    if "variants" in model:
        existing = _index_variants(native)
        updated["variants"] = []
        for key, body in model["variants"].items():
            variant = existing.get(key, {"id": key})
            new_body = {"body": get_object(variant, "body") | body} if body else {}
            updated["variants"].append(variant | new_body)
    return updated


def _index_variants(model: Json) -> dict[str | None, Json]:
    return {get_string(variant, "id"): variant for variant in get_objects(model, "variants")}


def _rename_keys(source: Json, names: dict[str, str]) -> Json:
    return {names.get(key, key): value for key, value in source.items()}
