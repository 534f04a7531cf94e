"""Reading and editing OpenCode's configuration."""

import errno
import json
import os
import re
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_harness.bridge.opencode.config import Config, get_config_path
from acp_harness.bridge.opencode.jsonc import Document
from conformance.bridge.server_fixture import write_file, write_script
from conformance.bridge.support import build_settings, covers

COMMENTED = """\
// My settings
{
    "model": "a/b", // see http://example.test/*
    /* "provider": {}, */
    "provider": {
        "other": {"options": {"baseURL": "http://x//y", "port": {env:PORT}}}, // mine
    },
}
"""
FILE_VARIANTS = {
    "plain": '{\n  "model": "a/b"\n}\n',
    "commented": COMMENTED,
    "windows": '\ufeff{\r\n\t"model": "é" // last\r\n}',
    "one line": '{"model": "a/b"}',
    "empty object": "{}\n",
    "commented provider": '{\n  "provider": {\n    // none yet\n  }\n}\n',
}

keys = st.sampled_from(["a", "b", "c", "//", 'é"', "__proto__"])
trees = st.recursive(
    st.none() | st.integers(-9, -1) | st.sampled_from(["", "/* x */", ",]", "\u2028", 1.5e30]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)
objects = st.dictionaries(keys, trees, max_size=4)
gaps = st.sampled_from(["", " ", "\n", "\r\n\t", "/* },\n */", ' // "x",\n'])


def generate_jsonc(value, draw):
    """`value` as JSONC, with comments, blanks and trailing commas anywhere."""
    if isinstance(value, dict):
        members = [
            f"{generate_jsonc(key, draw)}:{generate_jsonc(entry, draw)}"
            for key, entry in value.items()
        ]
    elif isinstance(value, list):
        members = [generate_jsonc(entry, draw) for entry in value]
    else:
        return draw(gaps) + json.dumps(value, ensure_ascii=False) + draw(gaps)
    inside = ",".join(members) + "," * (bool(members) and draw(st.booleans())) + draw(gaps)
    return draw(gaps) + ("{%s}" if isinstance(value, dict) else "[%s]") % inside + draw(gaps)


@covers("CONF-2", "CONF-3")
@given(objects, objects, st.data())
def test_replace_value_round_trips(old, new, data):
    document = Document(generate_jsonc(old, data.draw).encode())
    assert document.value == old
    assert Document(document.replace_value(new).data).value == new


@covers("CONF-3")
@given(objects, trees, st.data())
def test_adding_and_removing_a_key_preserves_other_bytes(old, extra, data):
    before = generate_jsonc(old, data.draw).encode()
    added = Document(before).replace_value(old | {"new": extra})
    remaining = iter(added.data)
    assert all(byte in remaining for byte in before)
    assert b"".join(added.replace_value(old).data.split()) == b"".join(before.split())


@covers("CONF-3", "CLI-2", "CLI-3")
@pytest.mark.parametrize("text", FILE_VARIANTS.values(), ids=FILE_VARIANTS)
def test_install_writes_in_the_files_style_and_uninstall_undoes_it(cli_environment, text, snapshot):
    write_file(cli_environment.config, text)
    assert cli_environment.run_command("install", "--skip-models")[0] == 0
    assert repr(cli_environment.config.read_bytes().decode()).split("\\n") == snapshot
    cli_environment.run_command("uninstall")
    assert cli_environment.config.read_bytes().decode() == text


@covers("CONF-3")
def test_edits_near_comments_and_duplicate_keys(snapshot):
    edits = [
        (b'{"a": 1, // one\n "b": 2}', {"a": 1}),
        (b'{\n "a": 1,\n "b": 2, // two\n "c": 3\n}', {"a": 1, "c": 3}),
        (b'{"a": 1, "b": 2, "a": 3}', {"b": 2}),
        (b'{"a": 1, "a": 2}', {"a": 3}),
        (b'{"a": ["x", /* y */ "y", "x"]}', {"a": ["y"]}),
        (b'{"a": "caf\xe9"} // caf\xe9', {"a": "caf\ufffd", "b": 1}),
        (b"// nothing yet", {"a": 1}),
    ]
    assert [Document(data).replace_value(value).data for data, value in edits] == snapshot


@covers("CONF-1")
def test_config_path_precedence(tmp_path, snapshot):
    home, xdg = {"HOME": str(tmp_path)}, {"XDG_CONFIG_HOME": str(tmp_path / "xdg")}
    write_file(tmp_path / "xdg/opencode/opencode.jsonc", "")
    write_file(tmp_path / "xdg/opencode/opencode.json", "")
    results = [
        get_config_path(build_settings(env)) for env in (home, xdg, xdg | {"OPENCODE_CONFIG": "/c"})
    ]
    assert [str(path).replace(str(tmp_path), "~") for path in results] == snapshot


@covers("CONF-2", "CLI-1")
def test_syntax_error_is_reported_and_nothing_is_written(cli_environment, snapshot):
    invalid_files = [
        '{\n  /* a\n b */ "a": 1\n  "b": 2\n}',
        "{\n  'a': 1\n}",
        '{\n  "a": [1,,]\n}',
        '{\n  "a": {,}\n}',
        '{\n  "a": "open\n}',
        '{\n  "a": 1\n',
        "{}\n}",
        "\n\n[]",
        '{"a": NaN}',
        '{"a": ' + "[" * 50_000 + "]" * 50_000 + "}",
        '{"provider": []}',
        '{"provider": {"cursor-acp": {"models": ["auto"]}}}',
    ]
    outputs = []
    for text in invalid_files:
        write_file(cli_environment.config, text)
        before = cli_environment.files
        outputs.append(" ".join(map(str, cli_environment.run_command("install"))))
        assert cli_environment.files == before
    # Python's error messages differ between versions.
    assert [re.sub(r"(line \d+): .*", r"\1", line) for line in outputs] == snapshot


@covers("CONF-2")
def test_only_a_regular_file_of_at_most_4_mib_is_read(cli_environment, snapshot):
    os.mkfifo("pipe")
    write_file(cli_environment.home / "full", "{}".ljust(4 * 1024 * 1024))
    write_file(cli_environment.home / "over", "{}".ljust(4 * 1024 * 1024 + 1))
    runs = [
        cli_environment.run_command("uninstall", "--config", name)
        for name in ("pipe", "full", "over")
    ]
    assert runs == snapshot


@covers("CONF-4")
def test_references_are_expanded_only_for_reading(cli_environment, snapshot):
    write_file(cli_environment.home / "key", '\ufeffin-"file"\r\n')
    write_file(cli_environment.config.with_name("near"), "beside")
    results = []
    for reference in ("{env:MINE}", "{env:UNSET}", "{file:~/key}", "{file:near}", "{file:.}"):
        write_file(
            cli_environment.config, {"provider": {"cursor-acp": {"options": {"apiKey": reference}}}}
        )
        results.append(
            Config(
                build_settings(cli_environment.env | {"MINE": "in\\variable"})
            ).get_stored_api_key()
        )
        cli_environment.run_command("install", "--skip-models", env={"MINE": "x"})
        assert cli_environment.provider["options"]["apiKey"] == reference
    assert results == snapshot


@covers("CONF-5")
def test_a_link_and_a_mode_survive_and_no_backup_is_overwritten(cli_environment, snapshot):
    real = write_file(cli_environment.home / "dotfiles/opencode.json", COMMENTED)
    real.chmod(0o640)
    cli_environment.config.parent.mkdir(parents=True)
    cli_environment.config.symlink_to(real)
    cli_environment.run_command("install")
    installed = real.read_text()
    cli_environment.run_command("uninstall")
    copies = sorted(cli_environment.config.parent.glob("*.bak.*"))
    assert [copy.read_text() for copy in copies] == [COMMENTED, installed]
    modes = [oct(stat.S_IMODE(path.stat().st_mode)) for path in (real, *copies)]
    assert (cli_environment.config.is_symlink(), modes) == snapshot


@covers("CONF-5")
def test_a_read_only_file_is_refused(cli_environment, snapshot):
    write_file(cli_environment.config, COMMENTED).chmod(0o444)
    assert (
        cli_environment.run_command("install"),
        cli_environment.names,
        cli_environment.config.read_text() == COMMENTED,
    ) == snapshot


@covers("CONF-5")
def test_a_save_by_the_user_during_discovery_is_not_lost(cli_environment, snapshot):
    write_file(cli_environment.config, "{}")
    write_script(
        cli_environment.bin / "cursor-agent",
        f"echo '// new' >> '{cli_environment.config}'; echo 'a - A'",
    )
    assert (cli_environment.run_command("install"), cli_environment.config.read_text()) == snapshot


@covers("CONF-5", "CLI-1", "CLI-2")
@pytest.mark.parametrize("writes", [0, 1, 2], ids=["plugin", "backup", "config"])
def test_a_full_disk_loses_nothing(cli_environment, monkeypatch, writes, snapshot):
    remaining_writes = iter(range(writes))

    def fail_when_disk_is_full(_):
        if next(remaining_writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_file(cli_environment.config, COMMENTED)
    write_file(cli_environment.plugin, "// theirs")
    monkeypatch.setattr(os, "fsync", fail_when_disk_is_full)
    assert (cli_environment.run_command("install"), cli_environment.names) == snapshot
    assert cli_environment.config.read_text() == COMMENTED
    assert b"// theirs" in cli_environment.files.values()


NATIVE_PROVIDER = {
    "settings": {"apiKey": "{env:MINE}"},
    "models": {
        "lark-2": {
            "cost": [{"input": 1}],
            "body": {"seed": 1},
            "variants": [{"id": "low", "headers": {"a": "b"}, "body": {"seed": 2}}, {"id": "own"}],
        },
        "disabled": None,
    },
}


@covers("CONF-6", "CLI-2", "CLI-3")
def test_native_provider_is_updated_in_place_and_removed(cli_environment, snapshot):
    plugins = ["cursor-acp", {"package": "@someone/open-cursor"}, ["opencode-cursor", {}]]
    config = {"plugins": plugins, "providers": {"cursor-acp": NATIVE_PROVIDER}}
    write_file(cli_environment.config, config | {"provider": {"cursor-acp": {}}})
    install = "install", "--variants", "--compact", "--no-backup"
    assert (
        cli_environment.run_command(*install),
        json.loads(cli_environment.config.read_text()),
    ) == snapshot
    assert cli_environment.run_command(*install)[-1] == "Already installed."
    assert (
        Config(build_settings(cli_environment.env | {"MINE": "key"})).get_stored_api_key() == "key"
    )
    cli_environment.run_command("uninstall")
    assert json.loads(cli_environment.config.read_text()) == {"plugins": plugins[1:]}
