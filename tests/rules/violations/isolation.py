"""Sessions that affect each other."""

from tests.rules.transcript_builder import build_text_block
from tests.rules.violations.table import add_agent_case

PROMPT = build_text_block("Rename the parser module")


def start_two_turns(t):
    return t.open_session().create_session("z").send_prompt(session="z").send_prompt()


def prompt_other_session(t):
    return t.open_session().create_session("z").send_prompt(PROMPT, session="z").end_turn()


add_agent_case(
    "cancel.other-session",
    lambda t, violate: (
        start_two_turns(t).send_cancel("z").end_turn("cancelled" if violate else "end_turn")
    ),
)
add_agent_case(
    "session.isolation",
    lambda t, violate: (
        prompt_other_session(t)
        .close_session()
        .send_resume()
        .send_update(
            "session_info_update", title="Rename the parser…" if violate else "An empty session"
        )
        .send_result()
    ),
)
add_agent_case(
    "session.isolation",
    lambda t, violate: (
        prompt_other_session(t)
        .send_call("session/list")
        .send_session_list("s", title=PROMPT["text"] if violate else "An empty session")
    ),
)
add_agent_case(
    "session.isolation",
    lambda t, violate: prompt_other_session(t).send_chunk(
        "user_message", PROMPT["text"] if violate else "Some other text"
    ),
)
