"""The values in which a case reports what it observed."""

from typing import NamedTuple

from acp_harness.rules import Finding
from acp_harness.wire.transcript import Transcript

UNUSED_FEATURE_PREFIX = "the agent does not use "
"""Starts the reason for a rule about an optional feature that no capability advertises."""


class Violation(NamedTuple):
    """A finding, with the transcript that its `entries` index."""

    finding: Finding
    transcript: Transcript
    related: tuple[Transcript, ...] = ()
    """The transcripts of other processes involved, such as the one that created a session."""


class SkipReason(NamedTuple):
    """Why a rule was not exercised."""

    applicable: bool
    """False if the subject does not advertise the feature; True if it could not be tested."""
    reason: str
    remedy: str = ""
    """What the user can change so that the rule is tested."""
