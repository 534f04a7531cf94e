"""Cursor's list of models, their families, and their entries in OpenCode's configuration."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from acp_harness.bridge.policy.errors import strip_ansi
from acp_harness.bridge.policy.values import Json, find_string
from acp_harness.wire.json_access import get_object

Models: TypeAlias = Mapping[str, str]
"""Display names by model id, in Cursor's order."""

FALLBACK_MODELS: Models = {"auto": "Auto", "composer-2.5": "Composer 2.5"}
"""Listed when discovery fails. Some plans lack `auto`."""

_ROW = re.compile(r"([A-Za-z0-9._-]+)\s+-\s+(.+)")
_STATUS_SUFFIX = re.compile(r"(\((current|default)(, ?(current|default))?\) *){1,2}$")
_DEFAULT_VARIANTS = ("medium", "high", "low", "none", "xhigh", "max")
_DISPLAY_NAMES = {"gpt": "GPT", "xhigh": "XHigh"}


class Group(NamedTuple):
    """A family of models that OpenCode shows as one, with variants."""

    name: str
    default: str
    variants: dict[str, str]
    """Model ids by variant name, without the model whose id is the base itself."""


def parse_models(output: str) -> Models:
    """Parse the output of `cursor-agent models`."""
    models: dict[str, str] = {}
    for line in strip_ansi(output).splitlines():
        if row := _ROW.fullmatch(line.strip()):
            models.setdefault(row[1], _STATUS_SUFFIX.sub("", row[2]).strip() or row[1])
    return models


def group_models(models: Models) -> dict[str, Group]:
    """Return the model families, by base id."""
    children: dict[str, Counter[str]] = defaultdict(Counter)
    for model in models:
        for prefix in _list_base_candidates(model):
            children[prefix][model[len(prefix) + 1 :].partition("-")[0]] += 1
    bases = {model: _find_base(model, models, children) for model in models}
    heads = set(bases.values())
    families: dict[str, dict[str, str]] = defaultdict(dict)
    for model, base in bases.items():
        if base and model not in heads:
            families[base][model[len(base) + 1 :]] = model
    return {
        base: _build_group(base, variants, models)
        for base, variants in families.items()
        if len(variants) + (base in models) >= 2
    }


def merge_models(existing: Json, models: Models, *, variants: bool, compact: bool) -> Json:
    """Return `existing` with an entry for each model or family, preserving the user's keys."""
    groups = group_models(models) if variants else {}
    base_of = {model: base for base, group in groups.items() for model in group.variants.values()}
    merged = {key: entry for key, entry in existing.items() if not (compact and key in base_of)}
    for key in dict.fromkeys(base_of.get(model, model) for model in models):
        entry = get_object(existing, key)
        merged[key] = entry | (
            _build_family_entry(groups[key], entry) if key in groups else {"name": models[key]}
        )
    return merged


def add_missing_models(existing: Json, models: Models) -> Json:
    """Return `existing` plus an entry for each model that no entry or variant selects yet."""
    option_sets = [get_object(existing, key, "options") for key in existing]
    for key in existing:
        option_sets += [
            variant
            for variant in get_object(existing, key, "variants").values()
            if isinstance(variant, dict)
        ]
    known = {*existing, *(find_string(options, "cursorModel") for options in option_sets)}
    return existing | {
        model: {"name": name} for model, name in models.items() if model not in known
    }


def count_changes(before: Json, after: Json) -> dict[str, int]:
    """Return the numbers of added, updated, removed and unchanged (`skipped`) entries."""
    common_keys = before.keys() & after.keys()
    updated = sum(before[key] != after[key] for key in common_keys)
    return {
        "added": len(after) - len(common_keys),
        "updated": updated,
        "removed": len(before) - len(common_keys),
        "skipped": len(common_keys) - updated,
    }


def _list_base_candidates(model: str) -> list[str]:
    """Return the possible bases of `model`, shortest first. `gpt-5` spans several families."""
    prefixes = [model[:index] for index, character in enumerate(model) if character == "-"][1:]
    return [prefix for prefix in prefixes if prefix != "gpt-5"]


def _find_base(model: str, models: Models, children: Mapping[str, Counter[str]]) -> str | None:
    listed = [prefix for prefix in _list_base_candidates(model) if prefix in models]
    shared = [prefix for prefix in _list_base_candidates(model) if children[prefix].total() >= 2]
    by_branch_count = sorted(
        shared, key=lambda prefix: (len(children[prefix]), len(prefix)), reverse=True
    )
    branching = [prefix for prefix in listed if len(children[prefix]) >= 2]
    return next(iter([*branching, *by_branch_count, *listed]), None)


def _build_group(base: str, variants: dict[str, str], models: Models) -> Group:
    if base in models:
        return Group(models[base], base, variants)
    name = " ".join(
        _DISPLAY_NAMES.get(part, part[:1].upper() + part[1:]) for part in base.split("-")
    )
    default_variant = next(
        variant for variant in (*_DEFAULT_VARIANTS, *variants) if variant in variants
    )
    return Group(name, variants[default_variant], variants)


def _build_family_entry(group: Group, entry: Json) -> Json:
    variants: dict[str, Any] = dict(get_object(entry, "variants"))
    for variant, model in group.variants.items():
        cost = {key: value for key, value in get_object(variants, variant).items() if key == "cost"}
        variants[variant] = {"cursorModel": model} | cost
    options = get_object(entry, "options") | {"cursorModel": group.default}
    return {"name": group.name, "options": options, "variants": variants}
