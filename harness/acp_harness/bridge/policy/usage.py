"""Converting a backend's token counts to OpenAI's `usage`."""

import math
from typing import Any

from acp_harness.bridge.policy.values import Json, get_json_type


def build_openai_usage(usage: Json, *, input_includes_cache: bool) -> Json | None:
    """Return the `usage` of a reply, or None if the backend reported no count and no cost.

    In OpenAI's format cached tokens are part of the prompt's, and reasoning tokens are part of the
    completion's. Every backend counts reasoning that way, but print mode counts the cache apart.
    """
    prompt = _get_count(usage, "inputTokens", "input_tokens", "prompt_tokens")
    completion = _get_count(usage, "outputTokens", "output_tokens", "completion_tokens")
    reasoning = _get_count(usage, "reasoningTokens", "reasoning_tokens", "thoughtTokens")
    cache_read = _get_count(usage, "cacheReadTokens", "cache_read_tokens", "cachedReadTokens")
    cache_write = _get_count(usage, "cacheWriteTokens", "cache_write_tokens", "cachedWriteTokens")
    if not input_includes_cache:
        prompt += cache_read + cache_write
    costs = [
        usage[key] for key in ("cost", "totalCost", "total_cost") if _is_amount(usage.get(key))
    ]
    total = prompt + completion or _get_count(usage, "totalTokens")
    if not (total or costs):
        return None
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": total,
        "prompt_tokens_details": {"cached_tokens": cache_read, "cache_write_tokens": cache_write},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    } | ({"cost": costs[0]} if costs else {})


def _get_count(usage: Json, *keys: str) -> int:
    value = next((usage[key] for key in keys if usage.get(key) is not None), 0)
    return math.floor(value) if _is_amount(value) else 0


def _is_amount(value: Any) -> bool:
    return get_json_type(value) == "number" and 0 <= value < math.inf
