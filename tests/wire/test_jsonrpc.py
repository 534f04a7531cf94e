import pickle

import pytest

from acp_harness.wire import jsonrpc
from acp_harness.wire.jsonrpc import RpcError
from acp_harness.wire.transcript import AGENT, CLIENT, get_other_side


def test_builders_create_envelopes():
    assert jsonrpc.request(0, "m") == {"jsonrpc": "2.0", "id": 0, "method": "m"}
    assert jsonrpc.build_notification("m", {}) == {"jsonrpc": "2.0", "method": "m", "params": {}}
    assert jsonrpc.build_result("7", None) == {"jsonrpc": "2.0", "id": "7", "result": None}
    standard = jsonrpc.build_error(1, RpcError(jsonrpc.METHOD_NOT_FOUND))
    assert standard["error"] == {"code": -32601, "message": "Method not found"}
    assert jsonrpc.build_error(1, RpcError(5, "No", []))["error"] == {
        "code": 5,
        "message": "No",
        "data": [],
    }


def test_rpc_error_can_be_pickled():
    error = pickle.loads(pickle.dumps(RpcError(5, "No", {"a": 1})))
    assert (str(error), error.data) == ("No (5)", {"a": 1})


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ({"id": 0, "method": "m"}, "request"),
        ({"method": "m"}, "notification"),
        ({"id": 0, "result": None}, "response"),
        ({"id": 0, "jsonrpc": "2.0"}, "response"),
        ({"id": 0, "level": "info"}, "other"),
        ({"id": 0, "method": 5}, "other"),
        ({}, "other"),
    ],
)
def test_messages_are_classified_by_kind(message, kind):
    assert jsonrpc.get_message_kind(message) == kind


def test_ids_of_different_types_differ():
    assert len({jsonrpc.make_id_key(value) for value in (1, "1", True, None, "None", [1], {})}) == 7
    assert jsonrpc.make_id_key(1) == jsonrpc.make_id_key(1.0)


def test_get_other_side_swaps_agent_and_client():
    assert (get_other_side(AGENT), get_other_side(CLIENT)) == (CLIENT, AGENT)
