"""Sequences of actions, and the transition tables that say which are valid.

A sequence is a value with a text form, `new A, stream A, cancel A`. The suites run a few fixed
sequences, and the fuzzer generates, shrinks and repeats others.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


class Action(NamedTuple):
    """One step. `target` names a session, a file or a terminal; it is empty for a global verb."""

    verb: str
    target: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.target}".rstrip()


ActionSequence: TypeAlias = tuple[Action, ...]


def format_sequence(sequence: Iterable[Action]) -> str:
    """Return the text that `TransitionTable.parse_sequence` accepts."""
    return ", ".join(map(str, sequence))


@dataclass(frozen=True)
class TransitionTable:
    """A finite state machine, of which each target has its own instance."""

    targets: tuple[str, ...]
    initial_state: str
    transitions: Mapping[str, Mapping[str, str]]
    """For each verb, the next state by current state."""
    global_verbs: tuple[str, ...]
    """The verbs that have no target. They are always valid, and change no state."""
    final_verbs: Mapping[str, tuple[str, ...]]
    """By state, the verbs with which a generated sequence ends, to show delayed damage."""

    def create_states(self) -> dict[str, str]:
        """Return the initial state of each target."""
        return dict.fromkeys(self.targets, self.initial_state)

    def is_enabled(self, action: Action, states: Mapping[str, str]) -> bool:
        """Return whether `action` is valid in `states`."""
        if action.verb in self.global_verbs:
            return not action.target
        return states.get(action.target) in self.transitions.get(action.verb, ())

    def apply_action(self, action: Action, states: dict[str, str]) -> bool:
        """Update `states` and return True if `action` is enabled."""
        is_enabled = self.is_enabled(action, states)
        if is_enabled and action.target:
            states[action.target] = self.transitions[action.verb][states[action.target]]
        return is_enabled

    def remove_disabled(self, actions: Iterable[Action]) -> ActionSequence:
        """Return the valid sequence that remains of `actions`."""
        states = self.create_states()
        return tuple(action for action in actions if self.apply_action(action, states))

    def parse_sequence(self, text: str) -> ActionSequence:
        """Parse a comma-separated list of actions. Raises `ValueError` for an invalid one."""
        states = self.create_states()
        actions: list[Action] = []
        for item in filter(None, map(str.strip, re.split(r"[,\n]", text))):
            verb, *rest = item.split()
            action = Action(verb.lower(), " ".join(rest).upper())
            if not self.apply_action(action, states):
                cause = self._describe_disabled(action, states)
                raise ValueError(f"action {len(actions) + 1}, {item!r}: {cause}")
            actions.append(action)
        if not actions:
            raise ValueError("the sequence has no action")
        return tuple(actions)

    def _describe_disabled(self, action: Action, states: Mapping[str, str]) -> str:
        verb, target = action
        if verb in self.global_verbs:
            return f"{verb} takes no target"
        if verb not in self.transitions:
            return f"the verbs are {', '.join([*self.transitions, *self.global_verbs])}"
        if target not in states:
            return f"{verb} takes one of the targets {', '.join(self.targets)}"
        required = " or ".join(self.transitions[verb])
        return f"{target} is {states[target]}, and {verb} requires that it is {required}"
