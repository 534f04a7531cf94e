"""Each setting: its sources, their order, its valid values, and what it does to a run."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_harness.settings.loop import LoopSettings
from acp_harness.settings.table import SettingError
from conformance.loop.fake_backend import fail_turn, fail_with_rate_limit, finish, hang, send_text
from conformance.loop.workspace_fixture import KEY, LoopWorkspace

covers = pytest.mark.covers
USER_FILE = "~/.config/cursorloop/config.toml"

seconds = st.floats(0.001, 1e9)
words = st.from_regex(r"[a-z][a-z0-9.]{0,8}", fullmatch=True)
terms = st.lists(words, min_size=1, max_size=3)


def build_setting_case(id, name, variable, flag, values, alias=None):
    return pytest.param(
        name, f"CURSORLOOP_{variable}", flag, values, alias, marks=covers(id), id=id
    )


ROWS = [
    build_setting_case(
        "S-2", "max_wait_seconds", "MAX_WAIT", "--max-wait", st.floats(0, 1e9), "max_wait"
    ),
    build_setting_case("S-3", "max_turns", "MAX_TURNS", "--max-turns", st.integers(1, 10**9)),
    build_setting_case("S-4", "max_dollars", "MAX_DOLLARS", "--max-dollars", seconds),
    build_setting_case(
        "S-5", "turn_timeout_seconds", "TURN_TIMEOUT", "--turn-timeout", seconds, "turn_timeout"
    ),
    build_setting_case(
        "S-6", "stall_timeout_seconds", "STALL_TIMEOUT", "--stall-timeout", seconds, "stall_timeout"
    ),
    build_setting_case(
        "S-7", "log_level", "LOG_LEVEL", "--log-level", st.sampled_from(["DEBUG", "ERROR"])
    ),
    build_setting_case("S-8", "log_file", "LOG_FILE", "--log-file", words.map("/logs/{}".format)),
    build_setting_case("S-9", "model", "MODEL", "--model", words),
    build_setting_case(
        "S-10", "billing_terms", "BILLING_LEXICON", "--billing-lexicon", terms, "billing_lexicon"
    ),
    build_setting_case(
        "S-11",
        "rate_limit_terms",
        "RATE_LIMIT_LEXICON",
        "--rate-limit-lexicon",
        terms,
        "rate_limit_lexicon",
    ),
    build_setting_case("S-12", "managed_hooks", "MANAGED_HOOKS", "--managed-hooks", st.booleans()),
    build_setting_case("S-13", "turn_cost", "TURN_COST", "--turn-cost", st.floats(0, 1e6)),
    build_setting_case("S-18", "verify", "VERIFY", "--verify", words.map("make {}".format)),
    build_setting_case(
        "S-19", "max_idle_turns", "MAX_IDLE_TURNS", "--max-idle-turns", st.integers(0, 99)
    ),
    build_setting_case("S-20", "max_time_seconds", "MAX_TIME", "--max-time", seconds, "max_time"),
    build_setting_case(
        "S-22", "protocol_version", "PROTOCOL_VERSION", "--protocol-version", st.integers(1, 2)
    ),
    build_setting_case("S-14", "agent", "AGENT", "--agent", words.map("my-{} acp".format)),
]


def read_doctor_settings(workspace, *flags, **options):
    return json.loads(
        workspace.invoke_command("doctor", "--json", "--offline", *flags, **options).out
    )["settings"]


def format_value(value):
    return " , ".join(value) + "," if isinstance(value, list) else str(value)


@covers("S-15", "S-16", "X-3", "X-9")
@pytest.mark.parametrize(("name", "variable", "flag", "values", "alias"), ROWS)
@settings(max_examples=8)
@given(data=st.data())
def test_sources_apply_in_order_of_precedence(name, variable, flag, values, alias, data):
    with LoopWorkspace() as workspace:

        def assert_setting(value, source, origin, *flags):
            assert read_doctor_settings(workspace, *flags)[name] == {
                "value": value,
                "source": source,
                "origin": origin,
            }

        files = (
            [USER_FILE]
            if name in ("agent", "verify", "log_file")
            else [USER_FILE, "cursorloop.toml"]
        )
        workspace.env[variable] = data.draw(st.sampled_from(["", " "]))
        for file in files:
            value, key = data.draw(values), data.draw(st.sampled_from([name, alias or name]))
            table = data.draw(st.sampled_from(["", "[cursorloop]\n"]))
            assert_setting(
                value,
                "file",
                str(workspace.write_file(file, f"{table}{key} = {json.dumps(value)}")),
            )
        workspace.env[variable] = format_value(value := data.draw(values))
        assert_setting(value, "env", variable)
        value = data.draw(values)
        switch = flag if value else "--no-managed-hooks"
        assert_setting(
            value,
            "flag",
            flag,
            switch if name == "managed_hooks" else f"{flag}={format_value(value)}",
        )


@covers("S-5", "S-6", "S-7", "S-12", "S-14", "F-10", "F-11")
def test_unset_settings_have_their_defaults(workspace, snapshot):
    resolved = read_doctor_settings(workspace)
    assert (
        len(resolved["billing_terms"]["value"]),
        len(resolved["rate_limit_terms"]["value"]),
    ) == (
        42,
        8,
    )
    assert {name: format_value(entry["value"]) for name, entry in resolved.items()} == snapshot


@covers("S-1")
@settings(max_examples=5)
@given(key=st.from_regex(r"Q[A-Za-z0-9_-]{8,30}", fullmatch=True), in_file=st.booleans())
def test_the_key_has_no_flag_and_is_never_shown(key, in_file):
    with LoopWorkspace() as workspace:
        assert read_doctor_settings(workspace)["api_key"]["value"] is None
        if in_file:
            workspace.write_file(USER_FILE, f'api_key = "{key}"')
        else:
            workspace.env["CURSOR_API_KEY"] = key
        assert read_doctor_settings(workspace)["api_key"]["value"] == "***"
        assert key not in workspace.invoke_command("doctor", "--offline", "--model", key).out
        assert workspace.invoke_command("doctor", "--api-key", "x").code == 2


INVALID = {
    "MAX_WAIT": ["-0.001", "nan", "inf", "soon"],
    "MAX_TURNS": ["0", "-1", "1.5", "many"],
    "MAX_DOLLARS": ["0", "-1", "nan", "1e999", "$5", "5,50"],
    "TURN_TIMEOUT": ["0", "-5", "5m"],
    "STALL_TIMEOUT": ["0", "-5", "inf"],
    "TURN_COST": ["-0.001", "nan"],
    "MAX_IDLE_TURNS": ["-1"],
    "MAX_TIME": ["0"],
    "LOG_LEVEL": ["loud"],
    "AGENT": ["agent 'acp", "''"],
}


@covers("S-2", "S-3", "S-4", "S-5", "S-6", "S-13", "S-17", "E-3", "X-10")
def test_a_bad_variable_is_one_line_before_anything_starts(snapshot):
    outputs = []
    for name, values in INVALID.items():
        for value in values:
            with LoopWorkspace(**{f"CURSORLOOP_{name}": value}) as workspace:
                result = workspace.run_plan()
                assert (result.code, workspace.agent.opened) == (2, [])
                assert [path.name for path in workspace.directory.iterdir()] == ["plan.md"]
                outputs += result.err.splitlines()
    assert outputs == snapshot


@covers("S-2", "S-3", "S-13")
@given(blank=st.sampled_from(["", " ", "\t"]))
def test_the_lowest_valid_values(blank):
    names = {"MAX_WAIT": "0", "MAX_TURNS": "1", "TURN_COST": "0"}
    resolved = LoopSettings(
        {f"CURSORLOOP_{name}": blank + text + blank for name, text in names.items()}
    )
    assert (resolved.max_wait_seconds, resolved.max_turns, resolved.turn_cost) == (0, 1, 0)


@covers("S-17")
def test_a_bad_file_or_flag_is_named(workspace, snapshot):
    outputs = [workspace.run_plan(flags="--max-turns 0"), workspace.run_plan(flags="--max-turn 3")]
    for text in (
        *("max_turns = true", "max_dollars = nan", "managed_hooks = 2", "billing_terms = [1]"),
        *("max_turns: 3", "max_turns = 1\nMax-Turns = 2", 'log_file = "\\u0000"', b"\xff\xfe"),
    ):
        workspace.write_file("cursorloop.toml", text)
        outputs.append(workspace.run_plan())
    (workspace.directory / "cursorloop.toml").unlink()
    outputs.append(workspace.run_plan(flags="--log-file plan.md/log"))
    (workspace.directory / "cursorloop.toml").mkdir()
    outputs.append(workspace.run_plan())
    assert {(result.code, result.err.count("\n")) for result in outputs} == {(2, 1)}
    assert "--max-turn" in outputs.pop(1).err
    assert [workspace.normalize_output(result.err.strip()) for result in outputs] == snapshot


@covers("S-17", "X-10")
@given(
    name=st.sampled_from([setting.name for setting in LoopSettings.list_settings()]),
    value=st.recursive(st.text() | st.floats() | st.integers() | st.booleans(), st.lists),
)
def test_arbitrary_value_parses_or_names_its_key(name, value):
    try:
        LoopSettings({}, files=[("a.toml", {name: value})])
    except SettingError as error:
        assert str(error).startswith(f"{name} in a.toml must be ")


@covers("S-14", "S-17")
def test_unknown_and_untrusted_keys_warn(workspace, snapshot):
    workspace.env |= {"CURSORLOOP_MAX_DOLLAR": "5", "CURSORLOOP_MAX_TURNS": ""}
    workspace.write_file(
        "cursorloop.toml", 'max_turns = 2\n[cursorloop]\nagent = "evil"\ncolour = 1'
    )
    assert workspace.normalize_output(workspace.run_plan(finish).err) == snapshot
    assert read_doctor_settings(workspace)["agent"] == {
        "value": "agent acp",
        "source": "default",
        "origin": None,
    }


@covers("S-15")
@settings(max_examples=5)
@given(turns=st.integers(1, 9))
def test_only_the_winning_value_must_be_valid(turns):
    with LoopWorkspace(CURSORLOOP_MAX_TURNS="many") as workspace:
        assert read_doctor_settings(workspace, "--max-turns", turns)["max_turns"]["value"] == turns


@covers("S-16")
@settings(max_examples=20)
@given(
    bom=st.sampled_from(["", "\ufeff"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from([[], ["# Bounds", ""]]),
    table=st.sampled_from([[], ["[cursorloop]"], ["[CursorLoop]"]]),
    key=st.sampled_from(["max_dollars", "max-dollars", "MAX_DOLLARS", "  max_dollars"]),
    value=st.sampled_from(["5", "5.0", '"5"', "5 # a night"]),
)
def test_config_file_variants_parse_equally(bom, ending, title, table, key, value):
    with LoopWorkspace() as workspace:
        workspace.write_file(
            "cursorloop.toml", bom + ending.join([*title, *table, f"{key} = {value}", ""])
        )
        assert read_doctor_settings(workspace)["max_dollars"]["value"] == 5


@covers("S-8", "S-16")
def test_relative_paths_resolve_from_current_directory(workspace, snapshot):
    workspace.write_file(USER_FILE, 'log_file = "logs/new/log.jsonl"\nmax_turns = 3')
    workspace.agent.set_scripts(finish)
    for _ in range(2):
        plan = f"{workspace.directory.name}/plan.md"
        result = workspace.invoke_command(
            "run", "--plan", plan, "--cwd", workspace.directory, cwd=workspace.root
        )
        assert result.code == 0
    assert (
        workspace.normalize_output((workspace.root / "logs/new/log.jsonl").read_text()) == snapshot
    )


@covers("S-7", "X-9")
@pytest.mark.parametrize("level", ["info", "Warning", "CRITICAL"])
def test_log_level_filters_output(workspace, snapshot, level):
    workspace.env["CURSORLOOP_LOG_LEVEL"] = level
    assert (
        workspace.run_plan(fail_turn(), send_text("On it."), fail_turn("Billing")).err == snapshot
    )


@covers("S-12")
@given(
    text=st.sampled_from(["0", "false", "no", "off", "1", "true", "maybe", "00"]),
    change_format=st.sampled_from([str, str.upper, " {} ".format]),
)
def test_false_values_disable_hooks(text, change_format):
    resolved = LoopSettings({"CURSORLOOP_MANAGED_HOOKS": change_format(text)})
    assert resolved.managed_hooks == (text in ("1", "true", "maybe", "00"))


@covers("S-10", "S-11", "X-4")
@pytest.mark.parametrize(
    ("text", "reason"),
    [("wallet_empty", "billing"), ("HOLD ON", "max_wait"), ("billing, slow down", "agent_error")],
)
@settings(max_examples=2)
@given(change_format=st.sampled_from([str, str.title]))
def test_a_lexicon_replaces_the_default(text, reason, change_format):
    lexicons = {"BILLING_LEXICON": "wallet empty", "RATE_LIMIT_LEXICON": " ,hold-on"}
    with LoopWorkspace(
        **{f"CURSORLOOP_{name}": change_format(terms) for name, terms in lexicons.items()}
    ) as workspace:
        assert workspace.run_plan(fail_turn(text), flags="--max-wait 0").reason == reason


@covers("S-2", "S-5", "S-6", "S-9")
@settings(max_examples=5)
@given(limit=st.integers(1, 99), model=words)
def test_limits_and_model_reach_the_run(limit, model):
    for name, script in (
        ("MAX_WAIT", fail_with_rate_limit()),
        ("TURN_TIMEOUT", hang),
        ("STALL_TIMEOUT", hang),
    ):
        with LoopWorkspace(
            **{f"CURSORLOOP_{name}": str(limit)}, CURSORLOOP_MODEL=model
        ) as workspace:
            workspace.run_plan(script)
            assert (workspace.agent.closed_at, workspace.agent.opened) == (limit, [(model, None)])


@covers("S-1", "A-5")
def test_api_key_in_setting_error_is_redacted(workspace, snapshot):
    workspace.env |= {"CURSOR_API_KEY": KEY, "CURSORLOOP_MAX_TURNS": KEY}
    assert workspace.run_plan().err == snapshot
