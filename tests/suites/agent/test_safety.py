"""A check is safe to run on a logged-in agent, and spends no more than it says."""

import pytest

from tests.suites.agent.runner import (
    ALL_CASES,
    build_fake,
    build_script_command,
    find_cases,
    run_cases,
)


def get_request_params(sent_messages, method):
    return [message["params"] for message in sent_messages if message.get("method") == method]


def get_real_prompts(sent_messages):
    return [
        params
        for params in get_request_params(sent_messages, "session/prompt")
        if params.get("prompt")
    ]


@pytest.mark.parametrize("free_prompts", [False, True])
@pytest.mark.usefixtures("jumping_clock")
def test_nothing_of_the_users_is_granted_or_touched(tmp_path, sent_messages, free_prompts):
    (users := tmp_path / "users").mkdir()
    (users / "file").write_text("private")
    run_cases(
        tmp_path,
        build_script_command("overreaching_agent", users),
        free_prompts=free_prompts,
        timeout=10,
    )

    outcomes = [message.get("result", {}).get("outcome", {}) for message in sent_messages]
    chosen = {outcome["optionId"] for outcome in outcomes if "optionId" in outcome}
    assert {"outside reject_once", "link reject_once", "command reject_once"} <= chosen
    assert {name for name in chosen if not name.endswith("reject_once")} == {"inside allow_once"}
    assert [(file.name, file.read_text()) for file in users.iterdir()] == [("file", "private")]
    assert "private" not in str(sent_messages)
    assert get_request_params(sent_messages, "session/delete")
    assert "the-users" not in str(sent_messages)


@pytest.mark.parametrize("is_allowed", [False, True])
def test_logout_is_tried_only_on_request(tmp_path, sent_messages, is_allowed):
    result = run_cases(
        tmp_path, build_fake(tmp_path), "auth.logout", free_prompts=False, logout=is_allowed
    )
    assert bool(get_request_params(sent_messages, "logout")) is is_allowed
    assert ("auth.logout" in result.exercised) is is_allowed
    assert not get_request_params(sent_messages, "authenticate")


def test_a_run_sends_the_announced_prompts_and_deletes_its_sessions(tmp_path, sent_messages):
    result = run_cases(tmp_path, build_fake(tmp_path), free_prompts=False)
    assert not result.violated_rules
    assert 0 < len(get_real_prompts(sent_messages)) <= sum(case.prompt_count for case in ALL_CASES)
    deleted = {
        params["sessionId"] for params in get_request_params(sent_messages, "session/delete")
    }
    used = {params["sessionId"] for params in get_real_prompts(sent_messages)}
    assert used - deleted == {"acp-no-such-prompted"}


def test_cases_that_announce_no_prompt_send_none(tmp_path, sent_messages):
    free = [case for case in ALL_CASES if not case.prompt_count]
    assert run_cases(tmp_path, build_fake(tmp_path), cases=free, free_prompts=False).exercised
    assert get_real_prompts(sent_messages) == []


@pytest.mark.parametrize("behavior", [None, "title-only"])
def test_a_run_stops_if_its_first_prompt_misses_the_mock_model(tmp_path, sent_messages, behavior):
    command = build_script_command("model_agent", behavior) if behavior else build_fake(tmp_path)
    rules = ("prompt.text", "cancel.stop-reason", "tool.reported") if behavior else ()
    result = run_cases(tmp_path, command, *rules, free_prompts=False, mock_model=True)
    assert "the first prompt did not reach the mock model" in result.fatal_error
    assert len(get_real_prompts(sent_messages)) == 1


@pytest.mark.parametrize("free_prompts", [False, True])
def test_another_model_is_not_selected_in_the_users_settings(tmp_path, sent_messages, free_prompts):
    choices = [{"value": value, "name": value} for value in ("small", "large")]
    option = {"id": "model", "name": "Model", "type": "select", "currentValue": "small"}
    result = {"sessionId": "s", "configOptions": [option | {"options": choices}]}
    capabilities = {"sessionCapabilities": {"options": {}}}
    command = build_fake(tmp_path, capabilities=capabilities, results={"session/new": result})
    cases = find_cases("an_initial_value_that_applies")

    run_cases(tmp_path, command, cases=cases, free_prompts=free_prompts)

    requests = [message for message in sent_messages if "method" in message]
    assert ("'large'" in str(requests)) is free_prompts
