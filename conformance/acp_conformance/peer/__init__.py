"""A raw driver for either side of a connection, and the case context that is built on it.

driver           `Peer`: sends arbitrary traffic and records the transcript
connection       `CaseConnection`: one case's requests, waits and findings on a peer
context          `CaseContext`: one attempt at a case; `run_case` confirms failures in isolation
timeouts         `TimeoutPolicy`: the duration of every wait
client_launcher  starts a client under test, and accepts the agents that it spawns
"""

from acp_conformance.peer.driver import HOLD, Call, Expect, Handler, Peer, PeerDisconnectedError

__all__ = ["HOLD", "Call", "Expect", "Handler", "Peer", "PeerDisconnectedError"]
