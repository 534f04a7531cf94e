import json

import pytest

from acp_fake_agent import cues
from acp_fake_agent.model.chat import HistoryItem, ModelRequest, Tool
from acp_fake_agent.model.replies import DEFAULT_TEXT, build_reply
from acp_fake_agent.model.tools import Dispatcher


def build_schema(*names, required=(), **fields):
    return {"properties": {name: {} for name in names} | fields, "required": list(required)}


def compute_reply(steps, *history, tool_names=None, **tools):
    tools = [tool if isinstance(tool, Tool) else Tool(name, tool) for name, tool in tools.items()]
    request = ModelRequest([HistoryItem("user", cues.prompt(*steps)), *history], tools)
    return build_reply(request, tool_names or {})


def test_cue_advances_with_each_tool_call():
    steps = [
        {"say": "a"},
        {"read": "f"},
        "ask",
        {"run": "ls"},
        {"stream": 2},
        "stop",
        {"say": "no"},
    ]
    tools = {"Read": build_schema("file_path"), "Bash": build_schema("command")}
    first = compute_reply(steps, **tools)
    second = compute_reply(
        steps,
        HistoryItem("assistant"),
        HistoryItem("call"),
        HistoryItem("user", "a reminder"),
        **tools,
    )
    third = compute_reply(steps, HistoryItem("call"), HistoryItem("call"), **tools)
    assert (first.items, (first.call.tool.name, first.call.arguments)) == (
        ["a"],
        ("Read", {"file_path": "f"}),
    )
    assert (second.items, (second.call.tool.name, second.call.arguments)) == (
        [],
        ("Bash", {"command": "ls"}),
    )
    assert (third.items, third.call) == (["w0 ", "w1 "], None)


def test_the_cue_of_a_finished_turn_is_not_obeyed_again():
    assert compute_reply(
        ["stall"], HistoryItem("assistant"), HistoryItem("user", "Thanks")
    ).items == [DEFAULT_TEXT]


def test_steps_become_pauses_and_error_statuses():
    steps = [{"stream": {"chunks": 1, "interval": 1}}, {"delay": 2}, "compact", "stall"]
    assert compute_reply(steps).items == ["w0 ", 1.0, 2.0, float("inf")]
    assert compute_reply([{"fail": 500}]).status == 500


def test_arguments_follow_the_tools_own_schema():
    shell = build_schema(
        required=["why", "fast", "mode"],
        command={"type": "array"},
        fast={"type": "boolean"},
        mode={"enum": ["x"]},
    )
    assert compute_reply([{"run": "ls"}], shell=shell).call.arguments == {
        "command": ["sh", "-c", "ls"],
        "why": "As cued",
        "fast": False,
        "mode": "x",
    }
    plan = build_schema(plan={"items": build_schema("step", "status")})
    assert compute_reply([{"plan": [{"content": "p"}]}], update_plan=plan).call.arguments == {
        "plan": [{"step": "p", "status": "pending"}]
    }
    asked = compute_reply(
        ["ask"], question=build_schema(questions={"items": build_schema("question")})
    )
    assert asked.call.arguments == {"questions": [{"question": "What is your name?"}]}


def test_a_subagent_gets_a_cue_of_its_own():
    task = build_schema("prompt", "subagent_type", required=["subagent_type"])
    arguments = compute_reply([{"subagent": {"steps": [{"say": "sub"}]}}], task=task).call.arguments
    assert arguments["subagent_type"] == "general"
    assert build_reply(ModelRequest([HistoryItem("user", arguments["prompt"])], []), {}).items == [
        "sub"
    ]


def test_an_agent_with_only_a_shell_writes_by_a_patch():
    steps = [{"write": {"path": "a", "content": "x\ny"}}]
    assert (
        "*** Add File: a\n+x\n+y\n" in compute_reply(steps, exec_command={}).call.arguments["cmd"]
    )
    assert compute_reply(steps, other={}).call is None


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"read": "f"}, ("peek", {"target_file": "f"})),
        ({"write": {"path": "f", "content": "x"}}, ("create", {"path": "f", "file_text": "x"})),
        ({"run": "ls"}, ("do", {"commandLine": "ls"})),
    ],
)
def test_unfamiliar_tools_are_recognized_by_schema_and_description(step, expected):
    tools = [
        Tool("search", build_schema("path", "pattern"), "Read the files that match a pattern."),
        Tool("replace", build_schema("path", "old_str", "text"), "Write a change to a file."),
        Tool("view_image", build_schema("path"), "View an image file."),
        Tool("peek", build_schema("target_file"), "Returns the text of a file."),
        Tool("create", build_schema("path", "file_text")),
        Tool("do", build_schema("commandLine"), "Executes a shell command."),
    ]
    call = compute_reply([step], **{tool.name: tool for tool in tools}).call
    assert (call.tool.name, call.arguments) == expected


def test_tool_names_override_recognition():
    tools = {"read": build_schema("path"), "other": build_schema("path")}
    assert (
        compute_reply([{"read": "f"}], tool_names={"read": "other"}, **tools).call.tool.name
        == "other"
    )
    assert compute_reply([{"read": "f"}], tool_names={"read": "absent"}, **tools).skipped_steps == (
        "read",
    )


def test_mcp_tool_is_found_behind_a_server_prefix():
    tools = dict.fromkeys(("add_note", "mcp__other__add_note", "notes_add_note"), build_schema())
    step = {"mcp": {"server": "notes", "tool": "add-note", "arguments": {"text": "a"}}}
    call = compute_reply([step], **tools).call
    assert (call.tool.name, call.arguments) == ("notes_add_note", {"text": "a"})


def test_arguments_follow_references_and_unions():
    entries = {"anyOf": [{"type": "null"}, {"items": {"$ref": "#/$defs/Entry"}}]}
    todo = build_schema(todos=entries) | {
        "$defs": {"Entry": build_schema("title", status={"enum": ["open"]})}
    }
    assert compute_reply([{"plan": ["p"]}], todo=todo).call.arguments == {
        "todos": [{"title": "p", "status": "open"}]
    }


@pytest.mark.parametrize(
    ("line_range", "expected"),
    [
        ({"line": 1}, {}),
        ({"line": 2}, {"offset": 2}),
        ({"line": 1, "limit": 3}, {"offset": 1, "limit": 3}),
    ],
)
def test_a_read_passes_its_range_unless_that_is_the_whole_file(line_range, expected):
    schema = build_schema("path", "offset", "limit")
    reply = compute_reply([{"read": {"path": "f", **line_range}}], Read=schema)
    assert reply.call.arguments == {"path": "f", **expected}


@pytest.mark.parametrize(
    ("server", "offered", "expected"),
    [
        (
            "s",
            ["invoke"],
            ("invoke", {"input": {"a": "{tool}"}, "code": 's.echo({"a": "{tool}"})'}),
        ),
        ("s", ["invoke", "s_echo"], ("s_echo", {"a": "{tool}"})),
        ("s", ["other"], None),
        (None, ["invoke"], None),
    ],
)
def test_a_hidden_mcp_tool_is_called_through_the_dispatcher(server, offered, expected):
    templates = {"input": "{arguments}", "code": "{server}.{tool}({arguments})"}
    step = {"tool": "echo", "arguments": {"a": "{tool}"}} | ({"server": server} if server else {})
    history = [HistoryItem("user", cues.prompt({"mcp": step}))]
    request = ModelRequest(history, [Tool(name, {}) for name in offered])
    call = build_reply(request, {}, {"mcp": Dispatcher("invoke", templates)}).call
    assert (call and (call.tool.name, call.arguments)) == expected


def test_a_hidden_subagent_gets_its_cue_as_a_json_string():
    history = [HistoryItem("user", cues.prompt({"subagent": {"steps": [{"say": "a"}]}}))]
    dispatchers = {"subagent": Dispatcher("eval", {"code": "spawn({prompt})"})}
    call = build_reply(ModelRequest(history, [Tool("eval", {})]), {}, dispatchers).call
    (step,) = cues.parse_cue(json.loads(call.arguments["code"].removeprefix("spawn(")[:-1]))
    assert (step.name, step.args["text"]) == ("say", "a")
