import pytest

from build_support.schemas import UnknownKeywordError, finalize_definitions


@pytest.mark.parametrize(
    ("field", "keyword"),
    [
        ({"type": "string", "pattern": "^a"}, "pattern"),
        ({"anyOf": [{"type": "array", "items": {"allOf": []}}]}, "allOf"),
        ({"not": {"type": "null"}}, "not/type"),
    ],
)
def test_unknown_keyword_fails_the_build(field, keyword):
    definitions = {"Root": {"$ref": "#/$defs/Child"}, "Child": {"properties": {"name": field}}}
    with pytest.raises(UnknownKeywordError, match=f"Child uses {keyword},"):
        finalize_definitions(definitions, ["Root"])


def test_annotations_and_unreachable_types_are_removed():
    root = {"title": "Root", "properties": {"title": {"type": "string", "description": "Text"}}}
    definitions = {"Root": root, "Unreachable": {"pattern": "^a"}}
    expected = {"Root": {"properties": {"title": {"type": "string"}}}}
    assert finalize_definitions(definitions, ["Root"]) == expected
