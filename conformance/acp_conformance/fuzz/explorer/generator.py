"""Generates the infinite series of action sequences for a seed, with a Hypothesis state machine.

The machine records its steps, and the sequence is executed afterwards. So a seed gives the same
sequences whatever the subject does, and a subject's timing cannot make Hypothesis report flakiness.
"""

from collections.abc import Callable, Iterator
from itertools import count
from random import Random
from typing import Any, ClassVar, Final

import hypothesis
from hypothesis import stateful
from hypothesis import strategies as st

from acp_conformance.fuzz.hypothesis_setup import GENERATE_SETTINGS
from acp_conformance.suites.sequences import Action, ActionSequence, TransitionTable

SEQUENCES_PER_DRAW: Final = 20
MAX_STEP_COUNT: Final = 16


class SequenceMachine(stateful.RuleBasedStateMachine):
    """A subclass has one rule for each verb of `table`. It appends its sequence to `sequences`."""

    table: ClassVar[TransitionTable]
    sequences: ClassVar[list[ActionSequence]]

    def __init__(self) -> None:
        super().__init__()
        self._states = self.table.create_states()
        self._actions: list[Action] = []

    def get_enabled_actions(self, verb: str) -> list[Action]:
        """Return the actions with `verb` that are valid in the current states."""
        actions = (Action(verb, target) for target in ("", *self.table.targets))
        return [action for action in actions if self.table.is_enabled(action, self._states)]

    def append_action(self, action: Action) -> None:
        """Record `action`, if it is enabled."""
        if self.table.apply_action(action, self._states):
            self._actions.append(action)

    @stateful.initialize(target_count=st.integers(1, 2))
    def open_targets(self, target_count: int) -> None:
        """Without this, a run in which Hypothesis disables the first verb could do nothing."""
        for target in self.table.targets[:target_count]:
            self.append_action(Action(next(iter(self.table.transitions)), target))

    def teardown(self) -> None:
        for target, state in list(self._states.items()):
            for verb in self.table.final_verbs.get(state, ()):
                self.append_action(Action(verb, target))
        self.sequences.append(tuple(self._actions))


def generate_sequences(table: TransitionTable, seed: int) -> Iterator[ActionSequence]:
    """Yield valid sequences for `table`, without repeats."""
    rules = {verb: _build_rule(verb) for verb in (*table.transitions, *table.global_verbs)}
    machine_type = type("TableMachine", (SequenceMachine,), rules | {"table": table})
    seen_hashes = {hash(())}
    for draw_number in count():
        for sequence in _draw_sequences(machine_type, Random(f"{seed} {draw_number}")):
            if hash(sequence) not in seen_hashes:
                seen_hashes.add(hash(sequence))
                yield sequence


def _build_rule(verb: str) -> Callable[..., Any]:
    def append_enabled_action(machine: SequenceMachine, data: st.DataObject) -> None:
        machine.append_action(data.draw(st.sampled_from(machine.get_enabled_actions(verb))))

    append_enabled_action.__name__ = verb.replace("-", "_")
    require_enabled = stateful.precondition(lambda machine: machine.get_enabled_actions(verb))
    return require_enabled(stateful.rule(data=st.data())(append_enabled_action))


def _draw_sequences(machine_type: type[SequenceMachine], random: Random) -> list[ActionSequence]:
    machine_type.sequences = []
    settings = hypothesis.settings(
        GENERATE_SETTINGS, max_examples=SEQUENCES_PER_DRAW, stateful_step_count=MAX_STEP_COUNT
    )
    seeded_type = hypothesis.seed(random.getrandbits(64))(machine_type)
    stateful.run_state_machine_as_test(seeded_type, settings=settings)
    return machine_type.sequences
