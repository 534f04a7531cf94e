import pytest

from acp_harness.wire import jsonrpc
from acp_harness.wire.request_tracker import DuplexRequestTracker, RequestTracker
from acp_harness.wire.transcript import AGENT, CLIENT


@pytest.mark.parametrize(
    ("request_id", "response_id", "is_equal", "is_coercible"),
    [
        (7, 7.0, True, True),
        ([1], [1], True, True),
        (None, None, True, True),
        (7, "7", False, True),
        (7, "7.0", False, True),
        ("7", 7, False, True),
        ("7", 7.0, False, True),
        (1.5, "1.5", False, True),
        (7, " 7", False, False),
        (7, "seven", False, False),
        (1, True, False, False),
        ("None", None, False, False),
    ],
)
def test_ids_are_compared_by_type_and_value(request_id, response_id, is_equal, is_coercible):
    for coerce, expected in ((False, is_equal), (True, is_coercible)):
        tracker = RequestTracker()
        tracker.add(request_id, "request")
        assert (response_id in tracker) == is_equal
        assert (tracker.pop(response_id, coerce=coerce) == "request") == expected
        assert len(tracker) == (not expected)


def test_equal_id_takes_precedence_over_coercion():
    tracker = RequestTracker()
    tracker.add(7, "number")
    tracker.add("7", "string")
    assert tracker.pop("7", coerce=True) == "string"


def test_duplicate_ids_pair_oldest_first():
    tracker = RequestTracker()
    first, second, third = ["first"], ["second"], ["third"]
    for value in (first, second, third):
        tracker.add(1, value)
    assert (tracker.get(1), tracker.get_all(1), tracker.get(2)) == (
        first,
        [first, second, third],
        None,
    )
    assert [tracker.remove(1, second), tracker.remove(1, second)] == [True, False]
    assert (tracker.pop(1), list(tracker)) == (first, [third])
    assert tracker.remove(1, third) and 1 not in tracker
    tracker.add(2, "d")
    tracker.clear()
    assert (len(tracker), list(tracker)) == (0, [])


def test_each_side_has_its_own_ids():
    tracker = DuplexRequestTracker()
    for sender in (CLIENT, AGENT):
        assert tracker.track_message(sender, jsonrpc.request(1, "m"), sender) is None
    assert tracker.track_message(AGENT, jsonrpc.build_notification("m"), "unused") is None
    assert tracker.track_message(AGENT, jsonrpc.build_result(1, {}), "unused") == CLIENT
    assert (list(tracker[CLIENT]), list(tracker[AGENT])) == ([], [AGENT])
