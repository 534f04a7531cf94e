import json
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from acp_fake_agent import cues
from acp_fake_agent.model import ModelServer, mock_model
from acp_fake_agent.model.presets import find_preset, list_builtin_presets, load_preset
from acp_fake_agent.runtime.errors import UsageError

CUE = cues.prompt({"say": "first"}, {"run": "ls"}, {"say": "second"})
SHELL = {"properties": {"command": {"type": "string"}}}
USER = {"role": "user", "content": [{"type": "text", "text": CUE}]}

# The route, the key of the history, the first request, and how a call stands in the history.
APIS = {
    "chat": (
        "/v1/chat/completions",
        "messages",
        {"messages": [USER], "tools": [{"function": {"name": "bash", "parameters": SHELL}}]},
        {"role": "assistant", "content": None, "tool_calls": [{}]},
    ),
    "responses": (
        "/v1/responses",
        "input",
        {"input": [USER], "tools": [{"type": "function", "name": "bash", "parameters": SHELL}]},
        {"type": "function_call"},
    ),
    "anthropic": (
        "/v1/messages?beta=true",
        "messages",
        {"messages": [USER], "tools": [{"name": "bash", "input_schema": SHELL}]},
        {"role": "assistant", "content": [{"type": "tool_use"}]},
    ),
    "gemini": (
        "/v1beta/models/m:generateContent",
        "contents",
        {
            "contents": [{"parts": [{"text": CUE}]}],
            "tools": [{"functionDeclarations": [{"name": "bash", "parameters": SHELL}]}],
        },
        {"role": "model", "parts": [{"functionCall": {}}]},
    ),
}


@pytest.fixture
async def http():
    with ModelServer() as server:
        async with aiohttp.ClientSession(server.url) as session:
            yield session


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", APIS)
async def test_each_api_returns_text_and_tool_calls(http, api, stream):
    route, key, body, call = APIS[api]
    route = route.replace(":gen", ":streamGen") if stream else route
    replies = []
    for history in (body[key], [*body[key], call]):
        response = await http.post(route, json=body | {key: history, "stream": stream})
        assert response.content_type == ("text/event-stream" if stream else "application/json")
        replies.append(await response.text())
    assert [[word in text for word in ("first", '"bash"', "second")] for text in replies] == [
        [True, True, False],
        [False, False, True],
    ]


def build_chat_request(*steps, **more):
    return {"messages": [{"role": "user", "content": cues.prompt(*steps)}], **more}


async def test_stall_keeps_the_stream_open_without_blocking_shutdown(http):
    response = await http.post(
        "/chat/completions", json=build_chat_request({"say": "a"}, "stall", stream=True)
    )
    await response.content.readuntil(b'"content":"a"')
    assert not response.content.at_eof()
    response.close()


async def test_auxiliary_request_ignores_the_cue(http):
    async def fetch_reply_text():
        answer = await (
            await http.post("/chat/completions", json=build_chat_request({"say": "cued"}))
        ).json()
        return answer["choices"][0]["message"]["content"]

    assert await fetch_reply_text() == "cued"
    await http.post("/chat/completions", json=APIS["chat"][2])
    assert await fetch_reply_text() == "Done."


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("/other", {}, 404, "no route"),
        ("/messages", {"messages": 1}, 400, "cannot read"),
        ("/responses", {"input": "acp-cue: [1]"}, 400, "a step"),
        ("/messages", build_chat_request({"fail": 529}), 529, "failed"),
    ],
)
async def test_invalid_requests_get_an_error(http, route, body, status, cause):
    response = await http.post(route, json=body)
    assert response.status == status
    assert cause in (await response.json())["error"]["message"]


USER_ENVIRONMENT = {
    "HOME": "/home/u",
    "XDG_CONFIG_HOME": "/c",
    "GROQ_API_KEY": "real",
    "OPENAI_API_KEY": "real",
}


@pytest.mark.parametrize(
    "command",
    ["/bin/opencode acp", "npx -y @google/gemini-cli@1 --acp", "claude-agent-acp", "codex-acp"],
)
def test_a_preset_gets_a_home_of_its_own_and_no_real_key(command):
    with mock_model(command.split(), USER_ENVIRONMENT) as mocked:
        home = Path(mocked.env["HOME"])
        assert [path for path in home.rglob("*") if path.is_file()]
        assert not {"/c", "real", "/home/u"} & set(mocked.env.values())
    assert not home.exists()


def test_an_agent_without_a_preset_receives_the_url():
    with mock_model(
        ["my-agent", "--url={model_url}/v1", "--model", "gemini"], USER_ENVIRONMENT
    ) as mocked:
        assert mocked.command[1] == f"--url={mocked.env['OPENAI_BASE_URL']}"
        assert mocked.env["OPENAI_API_KEY"] == "dummy"
        assert list(Path(mocked.env["HOME"]).iterdir()) == []


def test_keep_home_writes_no_preset_file(tmp_path):
    with mock_model(["codex-acp"], {"HOME": str(tmp_path)}, keep_home=True) as mocked:
        assert mocked.env["HOME"] == str(tmp_path)
        assert list(tmp_path.iterdir()) == []


def test_toolchains_stay_usable_with_a_temporary_home(tmp_path):
    (tmp_path / ".rustup").mkdir()
    with mock_model(["cargo", "run"], {"HOME": str(tmp_path)}) as mocked:
        assert mocked.env["RUSTUP_HOME"] == str(tmp_path / ".rustup")


@pytest.mark.parametrize("name", list_builtin_presets())
def test_each_builtin_preset_is_selected_by_its_programs(name):
    preset = load_preset(name)
    for program in preset.programs:
        assert find_preset(["uvx", "--quiet", f"{program}==1.0"]) == preset


def test_user_preset_sets_options_variables_and_files(tmp_path):
    lines = ["[options]", '"--url" = "{model_url}"', '"--model" = "a"', "[Env]"]
    text = "\r\n".join([*lines, 'X = "{model_url}/v1"', "[files]", '"a/b" = "{model_url}"'])
    (path := tmp_path / "mine.toml").write_text(text, "utf-8-sig")
    with mock_model(["mine", "--model=b"], {}, preset=path) as mocked:
        url = mocked.server.url
        assert mocked.command == ["mine", "--model=b", "--url", url]
        assert mocked.env["X"] == f"{url}/v1"
        assert Path(mocked.env["HOME"], "a/b").read_text() == url


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[enb]", "unknown key 'enb'; did you mean 'env'"),
        ('[files]\n"../a" = ""', "must be a path inside the home"),
        ("[env]\nX = 1", "env.X: expected text"),
        ('absent_tools = ["plans"]', "did you mean 'plan'"),
        ('[tools]\nraed = "a"', "did you mean 'read'"),
        ("[dispatchers.read]", "unknown key 'read'"),
        ('[dispatchers.mcp]\ntool = "a"', "arguments"),
        ("[env", "line 1|end of document"),
    ],
)
def test_invalid_preset_names_the_file_and_the_cause(tmp_path, text, cause):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=f"mine.toml: .*({cause})"):
        load_preset(path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preset": "codx"}, "did you mean 'codex'"),
        ({"tools": {"raed": "a"}}, "did you mean 'read'"),
        ({"tools": {"read": ""}}, "read=NAME"),
    ],
)
def test_invalid_options_name_the_cause(options, cause):
    with pytest.raises(UsageError, match=cause), mock_model(["agent"], **options):
        pass


async def test_a_tool_that_was_called_once_is_not_missing():
    with ModelServer() as server:
        async with aiohttp.ClientSession(server.url) as http:
            for name, missing_steps in (("other", ["read"]), ("read", []), ("other", [])):
                tools = [{"type": "function", "function": {"name": name}}]
                body = build_chat_request({"read": "a"}, tools=tools)
                await http.post("/chat/completions", json=body)
                assert list(server.missing_tools) == missing_steps


async def test_requests_are_logged_and_missing_tools_are_listed(tmp_path):
    body = build_chat_request({"read": "a"}, tools=APIS["chat"][2]["tools"])
    with ModelServer(log=tmp_path / "log") as server:
        async with aiohttp.ClientSession(server.url, headers={"x-api-key": "secret"}) as http:
            await http.post("/chat/completions", json=body)
    assert server.missing_tools == {"read": ["bash"]}
    reply = {"text": "Done.", "call": None, "status": 200, "skipped": ["read"]}
    expected = {"path": "/chat/completions", "request": body, "reply": reply}
    assert json.loads((tmp_path / "log").read_text()) == expected


@pytest.mark.parametrize(
    ("method", "route", "key"),
    [
        ("GET", "/v1/models", "data"),
        ("GET", "/v1/models/any", "id"),
        ("GET", "/v1beta/models", "models"),
        ("GET", "/other", "error"),
        ("POST", "/v1/messages/count_tokens", "input_tokens"),
        ("POST", "/v1beta/models/m:countTokens", "totalTokens"),
    ],
)
async def test_metadata_routes_respond(http, method, route, key):
    assert (await (await http.request(method, route)).json())[key]


def test_the_module_runs_a_program_on_the_mock():
    def run_module(*command):
        module = [sys.executable, "-m", "acp_fake_agent.model"]
        return subprocess.run([*module, *command], capture_output=True, text=True)

    script = """
import sys, urllib.request
print(urllib.request.urlopen(sys.argv[1], sys.argv[2].encode()).read())
sys.exit(3)
"""
    done = run_module(
        sys.executable,
        "-c",
        script,
        "{model_url}/messages",
        json.dumps(build_chat_request({"say": "hey"})),
    )
    assert (done.returncode, "hey" in done.stdout) == (3, True)
    assert run_module().returncode == 2
    assert (
        run_module("no-such-agent").stderr
        == "cannot start no-such-agent: No such file or directory\n"
    )
