"""Properties of name and argument repair, and of the overwrite guard."""

import copy

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from acp_harness.bridge.policy.arguments import repair_arguments
from acp_harness.bridge.policy.tools import Call, Tool, match_tool_name
from acp_harness.bridge.policy.validation import validate_arguments
from acp_harness.bridge.policy.values import convert_to_text
from acp_harness.bridge.tools.definitions import LOCAL_TOOLS
from conformance.bridge.in_memory import build_call_policy, run_turn
from conformance.bridge.support import (
    TOOLS,
    build_settings,
    build_started_event,
    covers,
    scalars,
    values,
)

DEFAULTS = build_settings()
WITH_SCHEMA = [*TOOLS.values(), *LOCAL_TOOLS.values()]
CLOSED = [Tool(t.name, schema=t.schema | {"additionalProperties": False}) for t in WITH_SCHEMA]
SCHEMALESS = [Tool(name) for name in ("edit", "write", "bash", "rm", "todowrite")]
KEYS = [
    "path",
    "filePath",
    "file",
    "dir",
    "cwd",
    "workdir",
    "workingDirectory",
    "command",
    "cmd",
    "content",
    "streamContent",
    "text",
    "old_string",
    "oldString",
    "new_string",
    "newString",
    "force",
    "recursive",
    "todos",
    "pattern",
    "limit",
]
BY_TYPE = {
    "string": st.text(min_size=1),
    "integer": st.integers(1, 99),
    "number": st.floats(0, 9),
    "boolean": st.booleans(),
    "array": st.just([{"content": "a", "status": "pending", "priority": "low"}]),
}


def generate_valid_arguments(tool):
    item = {
        key: st.sampled_from(schema["enum"]) if "enum" in schema else BY_TYPE[schema["type"]]
        for key, schema in tool.declared.items()
    }
    return st.fixed_dictionaries({key: item.pop(key) for key in tool.required}, optional=item)


@covers("ARG-1", "ARG-2", "ARG-3", "ARG-5", "ARG-6", "EDIT-1", "EDIT-2")
@settings(max_examples=400)
@given(
    st.sampled_from(WITH_SCHEMA + CLOSED + SCHEMALESS),
    st.dictionaries(st.sampled_from(KEYS), values),
)
@example(TOOLS["bash"], {"command": "ls", "path": "sub"})
@example(TOOLS["edit"], {"oldString": "", "old_string": "x"})
def test_repair_is_idempotent_and_keeps_its_input(tool, arguments):
    before = copy.deepcopy(arguments)
    once = repair_arguments(tool, arguments, DEFAULTS)
    assert repair_arguments(tool, once, DEFAULTS) == once
    assert arguments == before


@covers("ARG-1", "ARG-7")
@settings(max_examples=200)
@given(st.sampled_from(WITH_SCHEMA + CLOSED), st.data())
def test_repair_leaves_valid_arguments_alone(tool, data):
    arguments = data.draw(generate_valid_arguments(tool))
    assert repair_arguments(tool, arguments, DEFAULTS) == arguments
    assert not validate_arguments(tool, arguments)


argv = st.text("aé🚀", min_size=1, max_size=40)
options = argv | scalars.filter(lambda value: not isinstance(value, str))
options |= st.dictionaries(st.sampled_from(["id", "label", "title", "description"]), argv)
question_keys = st.sampled_from(["question", "prompt", "text", "header", "id"])


@covers("QUES-1", "QUES-2")
@given(st.dictionaries(question_keys, argv), st.lists(options), scalars)
def test_question_repair_is_valid_and_idempotent(question, options, other):
    tool = Tool("question")
    once = repair_arguments(tool, {"questions": [question | {"options": options}, other]}, DEFAULTS)
    assert repair_arguments(tool, once, DEFAULTS) == once
    repaired, kept = once["questions"]
    assert kept == other
    assert repaired.keys() <= {"question", "header", "options"}
    labels = [item["label"] for item in repaired["options"] if isinstance(item, dict)]
    assert all(len(text) <= 30 for text in [repaired.get("header", ""), *labels])


@covers("ARG-8")
@given(values)
@example([[], {"text": ""}, {"text": 1}])
def test_values_are_converted_to_text(value):
    assert (convert_to_text(value) is None) == (value is None or value == [])
    assert (
        convert_to_text(["<", value, ">"])
        == f"<{'null' if value is None else convert_to_text(value) or ''}>"
    )
    assert convert_to_text({"value": "v", "content": "c", "text": None}) == "c"


@covers("ARG-2", "ARG-4", "ARG-7", "QUES-1")
def test_unusual_arguments_and_schemas(snapshot):
    todos = [{"status": 3, "priority": 0}, {"status": " In-  Progress"}]
    odd = {"properties": {"n": {"type": "integer"}, "one": {"enum": [1]}, "any": True}}
    assert [
        repair_arguments(Tool("bash"), {"command": ["ls", "", None, {"text": "-l"}]}, DEFAULTS),
        repair_arguments(Tool("bash"), {"command": {"command": "ls", "args": "-l"}}, DEFAULTS),
        repair_arguments(Tool("todowrite"), {"todos": todos}, DEFAULTS),
        repair_arguments(Tool("question"), {"questions": [{"prompt": "Why?"}]}, DEFAULTS),
        str(
            validate_arguments(
                Tool("t", schema=odd | {"required": True}), {"n": 2.0, "one": True, "any": 1}
            )
        ),
    ] == snapshot


@covers("TOOL-3", "TOOL-4")
@given(st.text(), st.lists(st.text()))
@example("é", ["ü"])
def test_only_an_offered_name_is_matched(name, offered):
    assert match_tool_name(name, offered) in [None, *offered]
    assume(not any(letter.isascii() for letter in name.lower()) and name not in offered)
    assert match_tool_name(name, offered) is None


@covers("TOOL-4")
def test_a_call_that_matches_nothing_is_left_to_cursor(snapshot):
    events = [
        build_started_event("semSearch", {"query": "x"}),
        build_started_event("read", {"path": "a"}, "c2"),
    ]
    assert run_turn(events).nonempty_fields == snapshot


@covers("EDIT-2", "EDIT-3", "EDIT-4", "CFG-20")
def test_edits_without_a_schema(snapshot):
    tools = {tool.name: tool for tool in SCHEMALESS}
    calls = [{"path": "a", "content": "x"}, {"path": " ", "old_string": 1}]
    calls.append({"path": "a", "old_string": "x", "new_string": ""})
    assert {
        repairs: [
            build_call_policy(tools, EDIT_COMPAT_REPAIR=repairs).evaluate_call(
                Call("c", "edit", arguments)
            )
            for arguments in calls
        ]
        for repairs in ("true", "false")
    } == snapshot


@covers("ARG-9")
def test_grep_options_take_the_form_that_the_schema_declares(snapshot):
    def repair_grep(*declared, **arguments):
        tool = Tool("grep", schema={"properties": dict.fromkeys(("pattern", *declared), True)})
        return repair_arguments(tool, {"pattern": "a"} | arguments, DEFAULTS)

    options = {"glob": "*.py", "caseInsensitive": True}
    assert repair_grep("include", **options) == {"pattern": "(?i)a", "include": "*.py"} == snapshot
    assert repair_grep("caseSensitive", caseInsensitive=True) == {
        "pattern": "a",
        "caseSensitive": False,
    }
    assert repair_grep(*options, **options) == {"pattern": "a"} | options
    assert repair_grep(caseInsensitive=False) == {"pattern": "a"}


@covers("TOOL-3", "ARG-2", "ARG-6")
def test_calls_take_the_names_and_keys_of_opencode_2(snapshot):
    schemas = {"shell": ["command", "workdir"], "subagent": ["agent", "prompt"]}
    tools = {
        name: Tool(name, schema={"properties": dict.fromkeys(keys, True)})
        for name, keys in schemas.items()
    }
    evaluate_call = build_call_policy(tools).evaluate_call
    shell = evaluate_call(Call("c", "bash", {"cmd": ["ls", "-l"], "workingDirectory": "sub"}))
    task = evaluate_call(Call("c", "task", {"subagent_type": "general", "prompt": "Go"}))
    assert shell.call == Call("c", "shell", {"command": "ls -l", "workdir": "sub"}) == snapshot
    assert task.call == Call("c", "subagent", {"agent": "general", "prompt": "Go"})


@covers("TOOL-2")
def test_a_call_in_the_function_form_is_forwarded(snapshot):
    function = {"name": "read", "arguments": '{"path": "a"}'}
    event = build_started_event("", {}) | {"tool_call": {"toolCallId": "x", "function": function}}
    [call] = run_turn([event]).tool_calls
    assert (call["name"], call["arguments"]) == ("read", {"filePath": "a"}) == snapshot
