import pytest

from acp_harness.wire import json_access

DOCUMENT = {"a": {"text": "x", "list": [{"name": "n"}, 5, {}], "one": 1.0, "half": 0.5, "on": True}}


@pytest.mark.parametrize(
    ("accessor", "key", "expected", "default"),
    [
        (json_access.get_string, "text", "x", None),
        (json_access.get_text, "text", "x", ""),
        (json_access.get_array, "list", DOCUMENT["a"]["list"], []),
        (json_access.get_objects, "list", [{"name": "n"}, {}], []),
        (json_access.get_integer, "one", 1, None),
    ],
)
def test_missing_or_mistyped_value_gives_the_default(accessor, key, expected, default):
    assert accessor(DOCUMENT, "a", key) == expected
    for path in (["a", "on"], ["a", "half"], ["b", key], ["a", "text", key]):
        assert accessor(DOCUMENT, *path) == default


def test_get_object_returns_the_nested_object_or_an_empty_one():
    assert json_access.get_object(DOCUMENT, "a") is DOCUMENT["a"]
    assert json_access.get_object(DOCUMENT, "a", "list", "name") == {}


def test_get_nested_follows_keys_and_indexes():
    assert json_access.get_nested(DOCUMENT, "a", "list", 0, "name") == "n"
    for key in (3, -1, "name"):
        assert json_access.get_nested(DOCUMENT, "a", "list", key) is None


def test_collect_strings_skips_other_values():
    assert json_access.collect_strings(DOCUMENT["a"]["list"], "name") == ["n"]
