import pytest

from acp_harness.settings.cursor import CursorSettings, parse_text
from acp_harness.settings.table import Setting, SettingError, Table


class Example(Table):
    name = Setting(
        "X-1", "X_NAME", parse_text, "default", "A name", flag="--name", aliases=("called",)
    )
    key = Setting("X-2", "X_KEY", parse_text, None, "A key", secret=True)


class Lenient(Example):
    strict = False


def test_flag_beats_variable_beats_file_beats_default():
    files = [("near.toml", {"called": "near"}), ("far.toml", {"name": "far"})]
    tables = [
        Example({"X_NAME": "env"}, {"name": "flag"}, files),
        Example({"X_NAME": "env"}, {"name": None}, files),
        Example({"X_NAME": " "}, {}, files),
        Example({}),
    ]
    assert [(table.name, *table.resolved["name"][2:4]) for table in tables] == [
        ("flag", "flag", "--name"),
        ("env", "env", "X_NAME"),
        ("near", "file", "near.toml"),
        ("default", "default", None),
    ]


def test_invalid_value_names_its_source():
    files = [("a.toml", {"called": 5})]
    problem = "called in a.toml must be text that is not blank, not 5"
    with pytest.raises(SettingError, match=problem):
        Example({}, {}, files)
    lenient = Lenient({}, {}, files)
    assert (lenient.name, lenient.resolved["name"].problem) == ("default", problem)


def test_a_secret_is_never_shown():
    assert "hunter2" not in repr(Example({"X_KEY": "hunter2"}).resolved)
    with pytest.raises(SettingError) as raised:
        Example({}, {}, [("a.toml", {"key": ["hunter2"]})])
    assert "hunter2" not in str(raised.value)


def test_unknown_variables_are_listed():
    assert Example({"X_NAME": "a", "X_NAEM": "b", "Y": "c"}).find_unknown_variables("X_") == [
        "X_NAEM"
    ]


def test_the_process_environment_is_the_default(monkeypatch):
    monkeypatch.setenv("CURSOR_API_KEY", " key\n")
    assert CursorSettings().api_key == "key"
    assert CursorSettings.api_key.variable == "CURSOR_API_KEY"
