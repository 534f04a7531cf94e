"""Calls the mock model through the OpenAI, Anthropic and Google SDKs. Exits 1 if a call fails."""

import json
import sys

import anthropic
import openai
from google import genai
from google.genai import types

from acp_fake_agent import cues
from acp_fake_agent.model import ModelServer

PROMPT = cues.prompt({"say": "Hello"}, {"run": "ls"})
MESSAGES = [{"role": "user", "content": PROMPT}]
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
REPLY = ("Hello", {"command": "ls"})


def list_openai_calls(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", _strict_response_validation=True)
    function = {"name": "bash", "parameters": SCHEMA}
    chat = {
        "model": "mock",
        "messages": MESSAGES,
        "tools": [{"type": "function", "function": function}],
    }
    responses = {"model": "mock", "input": PROMPT, "tools": [{"type": "function", **function}]}

    def read_completion(completion):
        message = completion.choices[0].message
        return message.content, json.loads(message.tool_calls[0].function.arguments)

    def read_response(response):
        return response.output_text, json.loads(response.output[-1].arguments)

    def stream_completion():
        with client.chat.completions.stream(**chat) as stream:
            return read_completion(stream.get_final_completion())

    def stream_response():
        with client.responses.stream(**responses) as stream:
            return read_response(stream.get_final_response())

    yield "models.list", lambda: [model.id for model in client.models.list()], ["mock"]
    yield "models.retrieve", lambda: client.models.retrieve("any").id, "any"
    yield "chat.create", lambda: read_completion(client.chat.completions.create(**chat)), REPLY
    yield "chat.stream", stream_completion, REPLY
    yield "responses.create", lambda: read_response(client.responses.create(**responses)), REPLY
    yield "responses.stream", stream_response, REPLY
    yield (
        "input_tokens",
        lambda: client.responses.input_tokens.count(**responses).input_tokens > 1,
        True,
    )


def list_anthropic_calls(url):
    client = anthropic.Anthropic(base_url=url, api_key="dummy", _strict_response_validation=True)
    request = {
        "model": "mock",
        "messages": MESSAGES,
        "tools": [{"name": "bash", "input_schema": SCHEMA}],
    }

    def read_message(message):
        return message.content[0].text, message.content[1].input

    def stream_message(api):
        with api.stream(**request, max_tokens=9) as stream:
            return read_message(stream.get_final_message())

    yield "models.list", lambda: [model.id for model in client.models.list()], ["mock"]
    yield "models.retrieve", lambda: client.models.retrieve("any").id, "any"
    for name, api in (("messages", client.messages), ("beta.messages", client.beta.messages)):
        yield (
            f"{name}.create",
            lambda api=api: read_message(api.create(**request, max_tokens=9)),
            REPLY,
        )
        yield f"{name}.stream", lambda api=api: stream_message(api), REPLY
        yield (
            f"{name}.count_tokens",
            lambda api=api: api.count_tokens(**request).input_tokens > 1,
            True,
        )


def list_google_calls(url):
    client = genai.Client(api_key="dummy", http_options={"base_url": url})
    request = {"model": "mock", "contents": PROMPT}

    def read_parts(responses):
        parts = [part for response in responses for part in response.candidates[0].content.parts]
        return parts[0].text, parts[-1].function_call.args

    yield "models.list", lambda: [model.name for model in client.models.list()], ["models/mock"]
    yield "models.get", lambda: client.models.get(model="any").name, "models/any"
    yield "count_tokens", lambda: client.models.count_tokens(**request).total_tokens > 1, True
    for key in ("parameters", "parameters_json_schema"):
        tool = types.Tool(function_declarations=[{"name": "bash", key: SCHEMA}])
        call = request | {"config": {"tools": [tool]}}
        yield (
            f"generate ({key})",
            lambda call=call: read_parts([client.models.generate_content(**call)]),
            REPLY,
        )
        yield (
            f"stream ({key})",
            lambda call=call: read_parts(client.models.generate_content_stream(**call)),
            REPLY,
        )


def main():
    failure_count = 0
    with ModelServer() as server:
        for list_calls in (list_openai_calls, list_anthropic_calls, list_google_calls):
            for name, call, expected in list_calls(server.url):
                try:
                    actual = call()
                except Exception as error:
                    actual = error.__cause__ or error
                failure_count += actual != expected
                print(list_calls.__name__, name, "ok" if actual == expected else actual)
    return int(failure_count > 0)


sys.exit(main())
