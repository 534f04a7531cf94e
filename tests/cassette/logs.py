"""One conversation, and writers for each log format."""

import json

from acp_harness.wire.transcript import AGENT, CLIENT, Entry
from tests.cassette.builders import (
    build_chunk,
    build_new_session,
    build_prompt,
    build_prompt_response,
    build_request,
    build_response,
)

WORKSPACE = "/home/ada/app"


def build_conversation(reply=("Do", "ne."), session="s"):
    """Both sides use the ids 1 and 3, and id 3 is pending for both at once."""
    file = {"sessionId": session, "path": f"{WORKSPACE}/a.py"}
    capabilities = {"fs": {"readTextFile": True, "writeTextFile": True}}
    return [
        build_request(1, "initialize", {"protocolVersion": 1, "clientCapabilities": capabilities}),
        build_response(1, {"protocolVersion": 1}),
        *build_new_session(2, WORKSPACE, session),
        build_prompt(3, "Fix a.py", session),
        build_request(1, "fs/read_text_file", file, AGENT),
        Entry(
            CLIENT, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32002, "message": "Not found"}}
        ),
        build_request(3, "fs/write_text_file", file | {"content": "x\n"}, AGENT),
        build_response(3, {}, CLIENT),
        *(build_chunk(text, session) for text in reply),
        build_prompt_response(3),
    ]


def format_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def format_plain(transcript):
    return format_lines(entry.message for entry in transcript)


def format_acpx(transcript):
    directions = {CLIENT: "outbound", AGENT: "inbound"}
    return format_lines(
        {"at": f"2026-03-27T08:26:{index:02}Z", "direction": directions[sender], "message": message}
        for index, (sender, message, *_) in enumerate(transcript)
    )


def format_agent_view(transcript):
    directions = {CLIENT: "recv", AGENT: "send"}
    return format_lines(
        {"ts": 1.7e12 + 1000 * index, "dir": directions[sender], "msg": message}
        for index, (sender, message, *_) in enumerate(transcript)
    )


def format_stringified(transcript):
    return format_lines(
        {"ms": 1000 * index, "direction": f"from{sender.title()}", "json": json.dumps(message)}
        for index, (sender, message, *_) in enumerate(transcript)
    )


def format_zed(transcript, record_type=None):
    records = []
    # Zed names the method of a response even if the export lacks its request.
    methods = {
        (sender == CLIENT, message.get("id")): message["method"]
        for sender, message, *_ in build_conversation()
        if "method" in message
    }
    for sender, message, *_ in transcript:
        request_id, is_client = message.get("id"), sender == CLIENT
        if "method" in message:
            method = message["method"]
            kind = "notification" if request_id is None else "request"
        else:
            kind, method = "response", methods[not is_client, request_id]
        records.append(
            {
                "_direction": "outgoing" if is_client else "incoming",
                "_type": record_type or kind,
                "id": request_id,
                "method": method,
                "params": message.get("params", message.get("result", message.get("error"))),
            }
        )
    return json.dumps(records, indent=2).replace("\\n", "\n")


def format_untyped_zed(transcript):
    return format_zed(transcript, "asdf")


def format_prefixed(transcript):
    return "".join(
        f"2026-03-27 08:26:{index:02},000 DEBUG {sender[0].upper()}> {json.dumps(message)}\n"
        for index, (sender, message, *_) in enumerate(transcript)
    )


def format_offset_prefixed(transcript):
    return "".join(
        f"[+{1000 * index}ms] {json.dumps(entry.message)}\n"
        for index, entry in enumerate(transcript)
    )


def format_arrows(transcript):
    directions = {CLIENT: "client->agent", AGENT: "client<-agent"}
    return format_lines(
        {"ts_ms": 1000 * index, "dir": directions[sender], "body": message}
        for index, (sender, message, *_) in enumerate(transcript)
    )


def format_undirected(transcript):
    return format_lines({"type": "acp", "payload": entry.message} for entry in transcript)


def format_flattened(transcript):
    return format_lines(
        {"from": sender} | {key: value for key, value in message.items() if key != "jsonrpc"}
        for sender, message, *_ in transcript
    )


TIMED_FORMATS = [format_acpx, format_agent_view, format_stringified, format_arrows]
TIMED_FORMATS += [format_prefixed, format_offset_prefixed]
FORMATS = [format_plain, format_zed, format_untyped_zed, format_undirected, format_flattened]
FORMATS += TIMED_FORMATS


def write_log(directory, transcript, format_log=format_plain, name="log.jsonl"):
    (path := directory / name).write_text(format_log(transcript))
    return path
