"""Reading plans, and when a run counts as done."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from acp_harness.loop.policy.plan import PlanError, parse_plan
from conformance.loop.fake_backend import (
    MARKER,
    call_function,
    edit_file,
    end_turn,
    fail_turn,
    finish,
    send_text,
    send_thought,
    send_tool_call,
    send_verdict,
    tick_items,
)
from conformance.loop.workspace_fixture import KEY, PLAN, LoopWorkspace

covers = pytest.mark.covers

blanks = st.text(" \t", max_size=9)
bullets = st.sampled_from(["-", "*", "+", "1.", "27)"])
texts = st.from_regex(r"[^\s(\x00]([^\r\n\x00]{0,12}[^\s\x00])?", fullmatch=True).filter(
    lambda text: text.isprintable() and not set(text) & set("[☐*_\ufe0f") and "  " not in text
)


@st.composite
def generate_items(draw):
    box, text = draw(st.sampled_from(" xX")), draw(texts)
    line = f"{draw(blanks)}{draw(bullets)}{draw(blanks)}[{box}]{draw(blanks)}{text}{draw(blanks)}"
    return [line], [(text, box != " ")]


NOT_ITEMS = [
    ["# Title"], [""], ["- [ ]"], ["- [ ] "], ["[x](url) a"], ["[a]: url"], ["Tick `[ ]` and a[ ]"],
    ["* * *"], ["<!-- - [ ] a -->"], ["  <!--", "- [ ] a", "- [ ] b -->"],
    ["```", "- [ ] a", "```"], ["    ~~~py", "- [ ] a", "```", "- [ ] b", "  ~~~~ "],
    ["````", "```", "- [ ] a", "```` x", "- [ ] b", "````"], ["```", "<!--", "```"],
    ["<!--", "```", "-->"], ["```inline``` code"], ["``", "~~"],
    ["1. ```sh", "   - [ ] a", "   ```"], ["> ```", "> - [ ] a", "> ```"],
]  # fmt: skip
parts = st.lists(
    generate_items() | st.sampled_from(NOT_ITEMS).map(lambda lines: (lines, [])), max_size=12
)


@covers("P-1", "P-2", "P-3", "X-12")
@settings(max_examples=150)
@given(parts, st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n", "\r"]))
@example([(["+ [ ] a"], [("a", False)]), (["1. [\xa0] a"], [("a", False)])], "\ufeff", "\r")
@example(
    [part for lines in NOT_ITEMS for part in ((lines, []), (["- [x] a"], [("a", True)]))], "", "\n"
)
def test_bom_and_line_endings_do_not_change_items(parts, bom, ending):
    lines = [line for part in parts for line in part[0]] + ["The end."]
    plan = parse_plan((bom + ending.join(lines)).encode())
    assert list(plan.items) == [item for part in parts for item in part[1]]
    assert plan.text == "\n".join(lines)


@covers("P-1")
@given(st.binary() | st.text().map(str.encode))
def test_arbitrary_bytes_parse_or_raise_plan_error(data):
    try:
        assert parse_plan(data).text.strip()
    except PlanError as error:
        assert str(error).startswith(("is blank", "is not UTF-8", "contains NUL", "is ambiguous"))


@covers("P-1", "L-1", "E-3")
def test_unusable_plan_exits_2(workspace, snapshot):
    largest = b"x" * 4 * 2**20
    outputs = []
    for data in (
        b"\xef\xbb\xbf \r\n",
        PLAN.encode("utf-16"),
        PLAN.encode("utf-16-le"),
        largest + b"x",
    ):
        workspace.plan.write_bytes(data)
        outputs.append(workspace.run_plan())
    outputs += [
        workspace.run_plan(command=f"run --plan {name}") for name in ("gone.md", ".", "/dev/null")
    ]
    assert ({result.code for result in outputs}, workspace.agent.opened) == ({2}, [])
    assert [result.err.strip() for result in outputs] == snapshot
    assert parse_plan(largest).items == ()


@covers("P-4", "V-7", "X-7", "X-14")
@settings(max_examples=6)
@given(count=st.integers(1, 6))
def test_the_ticks_alone_finish_a_run(count):
    with LoopWorkspace("- [ ] again\n" * count) as workspace:
        assert workspace.run_plan([tick_items(), send_text("Did one.")]).code == 0
        assert len(workspace.agent.sent) == count


@covers("P-4")
@pytest.mark.parametrize("damage", [None, b"", b"\xff"])
def test_last_valid_plan_is_used_after_corruption(workspace, snapshot, damage):
    corrupt_plan = call_function(
        workspace.plan.unlink if damage is None else lambda: workspace.plan.write_bytes(damage)
    )
    scripts = (
        [tick_items(), send_text("One.")],
        [corrupt_plan, send_verdict(True)],
        send_text("More."),
    )
    result = workspace.run_plan(*scripts, flags="--max-turns 3")
    assert workspace.normalize_output(result.err) == snapshot
    assert (workspace.plan.read_bytes() if workspace.plan.exists() else None) == damage


OPEN_FORMS = [
    *("- [~] b", "- [-] b", "- [] b", "- [/] b", "- [o] b", "- [  ] b", "- [TODO] b", "[ ] b"),
    *("## [ ] b", "## 2. [ ] b", "> - [ ] b", "- **[ ]** b", "a) [ ] b", "• [ ] b", "☐ b"),
    *("- \\[ \\] b", "- ⬜ b", "- [ ]\n  b", "```\n- [ ] b", "<!--\n- [ ] b"),
]


@covers("P-6", "V-7", "X-8")
@pytest.mark.parametrize("form", OPEN_FORMS)
@settings(max_examples=2)
@given(is_initial=st.booleans())
def test_every_unticked_checkbox_is_an_open_item(form, is_initial):
    plan = parse_plan(f"- [x] a\n\n{form}".encode(), None if is_initial else ["a"])
    assert (plan.open_items, plan.missing_items) == (("b",), ())


@covers("P-6")
@given(form=st.sampled_from(["- [ x ] b", "- [✓] b", "## [X] b", "☑ b", "- ✅ b", "- [done] b"]))
def test_ticked_checkbox_forms_are_done_only_in_a_checklist(form):
    assert parse_plan(form.encode(), ["b"]).all_items_done
    assert parse_plan(f"Write the parser.\n{form}".encode()).items == ()


@covers("P-7")
@settings(max_examples=30)
@given(
    st.sampled_from(
        [
            ("- b", ["b"]),
            ("2. b\n   continued", ["b continued"]),
            ("- [x](url) b", ["[x](url) b"]),
            ("## Phase 2\n- b\n- c", ["b", "c"]),
            ("- Group\n  - [x] b\n  - c", ["c"]),
            ("## Step 2: b\nWith care.\n## Step 3: c", ["Step 2: b", "Step 3: c"]),
            ("## [x] b\n- detail\n## c", ["c"]),
            ("TODO: b", ["TODO: b"]),
            ("  - detail", []),
            ("## Notes\n- detail\n## Release notes\n- b", ["b"]),
            ("**Constraints:**\n- detail", []),
            ("## Step 2\n- [x] b", []),
            ("Prose.\n\n---", []),
        ]
    )
)
def test_step_without_checkbox_is_an_open_item(case):
    rest, expected = case
    plan = parse_plan(f"# Plan\n\n- [x] a\n{rest}\n".encode())
    assert list(plan.open_items) == list(plan.unboxed_items) == expected


@covers("P-7")
def test_step_without_checkbox_is_closed_by_a_tick(snapshot):
    with LoopWorkspace("- [x] a\n- b\n") as workspace:
        tick = edit_file("plan.md", "- [x] a\n- [x] b\n\nLog:\n- a note of the agent\n")
        result = workspace.run_plan(send_verdict(True), tick)
        assert (result, workspace.agent.sent[1].prompt.partition("\n")[2]) == snapshot


@covers("P-7")
@pytest.mark.parametrize(
    ("text", "expected_items"),
    [
        ("# Notes\n- [x] a\n- b", ("b",)),
        ("# Context\n- detail\n## Steps\n- b\n- [x] a", ("b",)),
        ("## Done\n- [x] a\n- finished\n\n**To do**\n- b", ("b",)),
        ("## Notes\n### API\n- detail\n## Work\n- [x] a", ()),
        ("- [x] a\n  - TODO: b\n  - detail", ("TODO: b",)),
        ("- [x] a\n\N{EN DASH} b", ("b",)),
    ],
)
def test_details_do_not_hide_steps(text, expected_items, snapshot):
    plan = parse_plan(text.encode())
    assert (plan.open_items, list(plan.required_items)) == (expected_items, snapshot)


@covers("P-3", "P-6")
@pytest.mark.parametrize(
    "line",
    ["( ) b", "🔲 b", "[TODO] b", "  - [not started] b", "  - [50%] b", "<!-- c --> - [ ] b"],
)
def test_uncommon_open_item_forms(line):
    assert parse_plan(f"- [x] a\n{line}".encode()).open_items == ("b",)


@covers("P-8")
@pytest.mark.parametrize("line", ["| b | [-] |", "| b | [] |", "|b|[/]|", "## b [~]"])
def test_other_mark_inside_a_line_is_ambiguous(line, snapshot):
    assert parse_plan(b"- [x] Return [] for a[-] and `[~]`").all_items_done
    with pytest.raises(PlanError, match="is ambiguous: line 2 ") as raised:
        parse_plan(f"- [x] a\n{line}".encode())
    assert str(raised.value) == snapshot


@covers("P-8", "E-3")
@settings(max_examples=4)
@given(line=st.sampled_from(["## Docs [ ]", "| Docs | [ ] |", "- [x] a [ ] b", "Then: ☐ docs"]))
def test_checkbox_inside_a_line_is_refused(line):
    with LoopWorkspace(f"- [x] a\n\n{line}\n") as workspace:
        result = workspace.run_plan()
        assert (result.code, workspace.agent.opened) == (2, [])
        assert "is ambiguous: line 3 " in result.err
    assert parse_plan(b"- [x] a\n\n| b | [ ] |", ["a"]).open_items == ("| b | [ ] |",)


@covers("P-9")
@pytest.mark.parametrize(
    "rest",
    ["", "- [x] b, skipped\n  twice", "- [x] b", "- [x] ~~b twice~~", "<!-- - [x] b twice -->"],
)
@settings(max_examples=2)
@given(is_claimed=st.booleans())
def test_removed_or_rewritten_item_stays_open(rest, is_claimed):
    reply = send_verdict(True) if is_claimed else send_text("Done.")
    with LoopWorkspace("- [ ] a\n- [ ] b\n  twice\n") as workspace:
        result = workspace.run_plan(
            [edit_file("plan.md", f"- [x] a\n{rest}"), reply], flags="--max-turns 1"
        )
        assert (result.reason, workspace.resume_run().reason) == ("max_turns", "max_turns")
        assert "`resume --accept-plan`: b twice\n" in result.err
        restore = edit_file("plan.md", "1. [x]  b twice\n2. [x] a")
        assert workspace.resume_run([restore, reply], flags="--max-turns 2").code == 0
        assert workspace.agent.sent[1].prompt.endswith("tick it when done:\n- [ ] b twice")


@covers("P-9")
@given(required_count=st.integers(1, 4), ticked_count=st.integers(1, 4))
def test_each_duplicate_item_needs_its_own_tick(required_count, ticked_count):
    plan = parse_plan(b"- [x] a\n" * ticked_count, ["a"] * required_count)
    assert plan.all_items_done == (ticked_count >= required_count)


@covers("P-9", "V-7")
@settings(max_examples=2)
@given(is_resumed=st.booleans())
def test_checklist_added_to_free_text_is_no_claim(is_resumed):
    with LoopWorkspace("Tidy up.") as workspace:
        result = workspace.run_plan(edit_file("plan.md", "- [x] looked"), flags="--max-turns 1")
        assert (workspace.resume_run() if is_resumed else result).reason == "max_turns"


@covers("P-9", "C-13")
def test_resume_requires_added_items_and_accepts_removal_on_request(snapshot):
    with LoopWorkspace(f"- [ ] rotate {KEY}\n", CURSOR_API_KEY=KEY) as workspace:
        workspace.run_plan(tick_items(0), flags="--max-turns 1")
        assert KEY not in (workspace.run_directory / "meta.json").read_text()
        workspace.plan.write_text(f"- [ ] rotate {KEY}\n- [ ] added\n")
        drop = edit_file("plan.md", f"- [x] rotate {KEY}\n")
        results = (
            workspace.resume_run(drop, flags="--max-turns 2"),
            workspace.resume_run(flags="--accept-plan"),
        )
        assert results == snapshot


@covers("V-9")
@pytest.mark.parametrize("ending", [end_turn(), fail_turn(gone=True)], ids=["ended", "died"])
@settings(max_examples=2)
@given(is_claimed_by_marker=st.booleans())
def test_denial_stands_until_a_claim(ending, is_claimed_by_marker):
    denial = send_text('```cursorloop-verdict\n{"complete": false, "remaining_work": "tests"}\n```')
    with LoopWorkspace() as workspace:
        assert workspace.run_plan([tick_items(3), denial, ending], flags="--max-turns 1").code == 1
        claim = send_text(MARKER) if is_claimed_by_marker else send_verdict(True)
        assert workspace.resume_run(send_text("Working."), claim, flags="--max-turns 9").code == 0
        assert len(workspace.agent.sent) == 3


@covers("P-5")
def test_first_and_next_prompt_text(workspace, snapshot):
    workspace.run_plan([tick_items(), send_text("One.")], finish)
    assert [workspace.normalize_output(sent.prompt) for sent in workspace.agent.sent] == snapshot


@covers("P-5")
@settings(max_examples=3)
@given(marked=st.booleans())
def test_an_echo_of_the_prompt_claims_nothing(marked):
    async def echo_prompt(agent):
        await send_text(agent.sent[-1].prompt + (f"\n{MARKER}" if marked else ""))(agent)

    with LoopWorkspace("Tidy up.") as workspace:
        assert workspace.run_plan(echo_prompt, flags="--max-turns 2").reason == (
            "done" if marked else "max_turns"
        )


@covers("V-7")
def test_a_ticked_plan_starts_nothing(snapshot):
    with LoopWorkspace("- [x] all done") as workspace:
        assert workspace.summarize_run(workspace.run_plan()) == snapshot
        assert workspace.agent.opened == []


@covers("V-1", "V-4", "V-5", "V-7")
@pytest.mark.parametrize(
    ("plan", "script", "reason"),
    [
        ("Free text.", [send_text(MARKER[:9]), send_thought("Hm."), send_text(MARKER[9:])], "done"),
        (
            "Free text.",
            [send_thought(MARKER), send_tool_call(rawOutput=f"\n{MARKER}\n")],
            "max_turns",
        ),
        ("Free text.", [send_text(f"{MARKER}\n"), send_verdict(False)], "max_turns"),
        ("Free text.", [send_verdict(True, blocked_on="No database.")], "blocked"),
        ("Free text.", [send_verdict(True, blocked_on=" ")], "done"),
        ("Free text.", [send_text("Finished!")], "max_turns"),
        (PLAN, [tick_items(3), send_verdict(False)], "max_turns"),
        (PLAN, [tick_items(3), send_text("```cursorloop-verdict\n{oops")], "done"),
    ],
)
@settings(max_examples=3)
@given(stop_reason=st.sampled_from(["end_turn", "max_tokens", "max_turn_requests"]))
def test_verdict_and_marker_determine_exit_reason(plan, script, reason, stop_reason):
    with LoopWorkspace(plan) as workspace:
        assert (
            workspace.run_plan([*script, end_turn(stop_reason)], flags="--max-turns 1").reason
            == reason
        )


@covers("V-6", "X-8")
@pytest.mark.parametrize(
    "scripts",
    [
        [send_verdict(True)],
        [
            send_text(MARKER),
            send_text(MARKER),
            [tick_items(), send_text(MARKER)],
            send_text(MARKER),
        ],
        [
            send_verdict(True),
            send_verdict(True),
            send_verdict(False, remaining_work=["x"]),
            send_verdict(True),
        ],
    ],
    ids=["at once", "progress restarts the count", "so does an honest turn"],
)
def test_a_claim_with_open_items_is_refused(workspace, snapshot, scripts):
    assert (
        workspace.summarize_run(workspace.run_plan(*scripts, flags="--max-idle-turns 0"))
        == snapshot
    )


@covers("V-8")
@settings(max_examples=20)
@given(st.lists(st.sampled_from(["silent", "blank", "thought", "tool", "text"]), max_size=8))
@example(["silent", "blank", "tool", "silent", "silent", "text"])
def test_the_third_empty_turn_in_a_row_is_blocked(kinds):
    tokens = end_turn(usage={"inputTokens": 9})
    scripts = {"silent": [tokens], "blank": [send_text(" \n")], "thought": [send_thought("Hm.")]}
    scripts |= {"tool": [send_tool_call()], "text": [send_text("Hi."), send_text(" ")]}
    empties = "".join("x" if kind in ("tool", "text") else "-" for kind in kinds) + "---"
    with LoopWorkspace() as workspace:
        assert (
            workspace.run_plan(
                *(scripts[kind] for kind in kinds), [], flags="--max-idle-turns 0"
            ).reason
            == "blocked"
        )
        assert len(workspace.agent.sent) == empties.index("---") + 3


@covers("V-8")
@settings(max_examples=3)
@given(tokens=st.integers(0, 2))
def test_with_the_sdk_tokens_show_work(tokens):
    with LoopWorkspace() as workspace:
        result = workspace.run_plan(
            end_turn(usage={"total_tokens": tokens}), flags="--agent sdk --max-turns 4"
        )
        assert result.reason == ("max_turns" if tokens else "blocked")
