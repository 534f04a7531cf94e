"""Discovering Cursor's models, grouping them, and refreshing them at the server's start."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_harness.bridge.discovery import ServerDiscovery
from acp_harness.bridge.log import Log
from acp_harness.bridge.policy.models import (
    add_missing_models,
    group_models,
    merge_models,
    parse_models,
)
from conformance import sdk_replay as sdk
from conformance.bridge.server_fixture import write_file, write_script
from conformance.bridge.support import build_settings, covers
from tests.support.processes import wait_until

KEY = {"CURSOR_API_KEY": "key-of-the-user"}
FROM_SDK = {"items": [{"id": "wren", "displayName": "Wren"}]}
INSTALLED = '{"provider": {"cursor-acp": {"models": {"auto": {"name": "Mine"} /* kept */}}}}'

parts = st.sampled_from(["gpt", "5", "a", "low", "high"])
listings = st.dictionaries(st.lists(parts, min_size=1, max_size=4).map("-".join), st.just("Name"))


def build_models(ids):
    return {model: model.upper() for model in ids.split()}


def refresh_models(cli_environment, **variables):
    settings = build_settings(cli_environment.env, **variables)
    asyncio.run(
        ServerDiscovery(settings, "/", cli_environment.env, Log(settings)).refresh_models(None)
    )


@covers("MOD-4", "MOD-5", "MOD-6", "MOD-3")
@given(listings, st.booleans(), st.booleans())
def test_a_merge_is_complete_and_idempotent(models, group, compact):
    direct = add_missing_models({"mine": {}}, models)
    merged = merge_models(direct, models, variants=group, compact=compact)
    chosen = {entry.get("options", {}).get("cursorModel", key) for key, entry in merged.items()}
    for entry in merged.values():
        chosen |= {variant["cursorModel"] for variant in entry.get("variants", {}).values()}
    assert chosen == {"mine", *models}
    assert merge_models(merged, models, variants=group, compact=compact) == merged
    assert add_missing_models(merged, models) == merged


@covers("MOD-4", "MOD-5")
def test_models_are_grouped_into_families(snapshot):
    listings = [
        "a-1-b-low a-1-b-high a-1-c-low",
        "a-1-b-x-low a-1-b-x-high a-1-b-y a-1-c",
        "a-1 a-1-b a-1-b-low a-1-b-high",
        "a-1 a-1-b-low",
        "a-xhigh-max a-xhigh-none",
    ]
    assert {ids: group_models(build_models(ids)) for ids in listings} == snapshot


@covers("MOD-1")
def test_status_suffixes_are_stripped(snapshot):
    assert parse_models("a - A (current, default)\nb - (default)\nc - (current) C") == snapshot


@covers("MOD-6")
def test_a_merge_keeps_a_familys_own_options(snapshot):
    existing = {"a-1": {"options": {"cursorModel": "x", "mine": 1}, "cost": {"input": 1}}}
    merged = merge_models(existing, build_models("a-1 a-1-low"), variants=True, compact=False)
    assert merged == snapshot


@covers("MOD-2", "CFG-6")
@pytest.mark.parametrize("backend", ["auto", "cursor-agent", "sdk"])
def test_discovery_source_follows_the_backend(cli_environment, backend, snapshot):
    with sdk.start_stub_server(ListModels=FROM_SDK) as helper:
        runs = [cli_environment.run_command("models", env=helper.env | KEY, BACKEND=backend)]
        write_script(
            cli_environment.bin / "cursor-agent", "echo 'half - Half' $CURSOR_API_KEY; exit 3"
        )
        runs += [
            cli_environment.run_command("models", env=helper.env | key, BACKEND=backend)
            for key in (KEY, {})
        ]
    assert runs == snapshot


@covers("MOD-2")
def test_an_sdk_that_refuses_or_lists_nothing(cli_environment, snapshot):
    write_file(
        cli_environment.config, {"provider": {"cursor-acp": {"options": {"apiKey": "stored-key"}}}}
    )
    with sdk.start_stub_server(
        ListModels=[{"code": "internal", "message": "No stored-key"}, {}]
    ) as helper:
        assert [
            cli_environment.run_command("models", env=helper.env, BACKEND="sdk") for _ in range(2)
        ] == snapshot


@covers("MOD-2")
def test_discovery_is_bounded(cli_environment, monkeypatch, snapshot):
    limits, timeout = [], asyncio.timeout

    async def wait_forever(_):
        await asyncio.Event().wait()

    def shorten_timeout(seconds):
        limits.append(seconds)
        return timeout(0 if len(limits) == 1 or seconds > 10 else seconds)

    monkeypatch.setattr(asyncio, "timeout", shorten_timeout)
    monkeypatch.setattr("acp_harness.backends.sdk.SdkBackend.list_models", wait_forever)
    write_script(cli_environment.bin / "cursor-agent", "exec /bin/sleep 60")
    assert (cli_environment.run_command("models", env=KEY), limits[0], limits[-1]) == snapshot


@covers("MOD-3", "CFG-12")
@pytest.mark.parametrize("mode", ["direct", "compact"])
def test_a_refresh_updates_the_models(cli_environment, mode, snapshot):
    write_file(cli_environment.config, INSTALLED)
    refresh_models(cli_environment, MODEL_AUTO_REFRESH=mode)
    written = cli_environment.config.stat().st_ino
    refresh_models(cli_environment)
    assert (cli_environment.config.read_text(), cli_environment.names) == snapshot
    assert cli_environment.config.stat().st_ino == written


@covers("MOD-3")
def test_a_refresh_never_restores_a_removed_provider(cli_environment, snapshot):
    write_script(
        cli_environment.bin / "cursor-agent",
        f"echo '{{}}' > '{cli_environment.config}'; echo 'a - A'",
    )
    refresh_models(cli_environment)
    assert cli_environment.names == []
    write_file(cli_environment.config, INSTALLED)
    refresh_models(cli_environment)
    assert cli_environment.config.read_text() == snapshot


@covers("MOD-3", "HTTP-3")
def test_a_server_lists_and_refreshes_the_fakes_models(start_bridge, snapshot):
    bridge = start_bridge(config=INSTALLED, scenario={"models": ["auto", "lark"]})
    listed = [
        model["id"] for model in json.loads(bridge.send_request("GET", "/v1/models").body)["data"]
    ]
    wait_until(lambda: "Refreshed" in bridge.log)
    assert (listed, bridge.config.read_text()) == snapshot


@covers("MOD-3")
def test_an_invalid_configuration_does_not_fail_requests(start_bridge, snapshot):
    bridge = start_bridge(config="{\n oops")
    assert (
        bridge.send_chat().text,
        "opencode.json: line 2" in bridge.log,
        bridge.config.read_text(),
    ) == snapshot
