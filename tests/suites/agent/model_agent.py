"""`model_agent.py BEHAVIOR`: a tiny agent that passes each prompt to OPENAI_BASE_URL.

It streams the model's words and, after a failure of 500 or more, waits and tries again. Behaviors:

    conforming       none
    title-only       sends only a side request there, and its prompts to some other model
    hides-failure    ends a turn whose request failed with `end_turn`
    end-turn         ends a turn that is cancelled while it waits to retry with `end_turn`
    drops-links      omits resource links from the request
    drops-resources  omits embedded resources from the request
    drops-history    omits the earlier prompts of a resumed session from the request
"""

import json
import os
import sys
import threading
import uuid
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

BEHAVIOR = sys.argv[1]
write_lock = threading.Lock()
turns = {}
history_paths = {}
DROPPED_TYPE = {"drops-links": "resource_link", "drops-resources": "resource"}.get(BEHAVIOR)
CAPABILITIES = {
    "promptCapabilities": {"embeddedContext": True},
    "sessionCapabilities": {"resume": {}},
}


def send_message(**message):
    with write_lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def build_model_input(session, blocks):
    """Return all prompts of `session`, which are stored in its cwd."""
    with history_paths[session].open("a") as file:
        for block in blocks:
            if block["type"] != DROPPED_TYPE:
                print(block.get("text") or json.dumps(block), file=file)
    return history_paths[session].read_text()


class Turn:
    def __init__(self, id, session, text):
        self.id, self.session, self.text = id, session, text
        self.waiting = False
        self.ended = threading.Event()
        self.lock = threading.Lock()

    def end_turn(self, **outcome):
        with self.lock:
            if not self.ended.is_set():
                self.ended.set()
                send_message(id=self.id, **outcome)

    def send_chunk(self, text):
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
        with self.lock:
            if not self.ended.is_set():
                send_message(
                    method="session/update", params={"sessionId": self.session, "update": update}
                )

    def call_model(self):
        text = "Make up a title." if BEHAVIOR == "title-only" else self.text
        body = {"stream": True, "messages": [{"role": "user", "content": text}]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        for line in urlopen(url, json.dumps(body).encode()):
            for choice in json.loads(line[6:])["choices"] if line.startswith(b"data: {") else ():
                self.send_chunk(choice["delta"].get("content") or "")

    def run_turn(self):
        self.waiting = '"fail"' in self.text
        while not self.ended.is_set():
            try:
                self.call_model()
                self.end_turn(result={"stopReason": "end_turn"})
            except HTTPError as error:
                if BEHAVIOR == "hides-failure":
                    self.send_chunk(str(error))
                    self.end_turn(result={"stopReason": "end_turn"})
                elif error.code < 500:
                    self.end_turn(error={"code": -32603, "message": str(error)})
                self.ended.wait(0.2)


for line in sys.stdin:
    call = json.loads(line)
    method, params = call["method"], call["params"]
    session = params.get("sessionId")
    if method == "initialize":
        send_message(
            id=call["id"], result={"protocolVersion": 1, "agentCapabilities": CAPABILITIES}
        )
    elif method == "session/new":
        session = str(uuid.uuid4())
        history_paths[session] = Path(params["cwd"], session)
        send_message(id=call["id"], result={"sessionId": session})
    elif method == "session/resume":
        history_paths[session] = Path(params["cwd"], session)
        if BEHAVIOR == "drops-history":
            history_paths[session].write_text("")
        send_message(id=call["id"], result={})
    elif method == "session/prompt" and params["prompt"]:
        turns[session] = Turn(call["id"], session, build_model_input(session, params["prompt"]))
        threading.Thread(target=turns[session].run_turn, daemon=True).start()
    elif method == "session/cancel":
        wrong = BEHAVIOR == "end-turn" and turns[session].waiting
        turns[session].end_turn(result={"stopReason": "end_turn" if wrong else "cancelled"})
    elif "id" in call:
        send_message(id=call["id"], error={"code": -32601, "message": "Method not found"})
