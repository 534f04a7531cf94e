"""The candidates for a shorter failing sequence, largest reduction first.

Hypothesis's shrinker needs hundreds of executions, each of which takes seconds on a real agent.
"""

from collections.abc import Iterator
from itertools import combinations

from acp_conformance.suites.sequences import Action, ActionSequence, TransitionTable


def generate_candidates(
    table: TransitionTable, sequence: ActionSequence
) -> Iterator[ActionSequence]:
    """Yield valid sequences that are shorter than `sequence`, with canonical target names."""
    for actions in _generate_reductions(sequence):
        candidate = _rename_targets(table, table.remove_disabled(actions))
        if 0 < len(candidate) < len(sequence):
            yield candidate


def _rename_targets(table: TransitionTable, sequence: ActionSequence) -> ActionSequence:
    """Return `sequence` with its targets named in the order of their first use."""
    used_targets = dict.fromkeys(action.target for action in sequence if action.target)
    names = dict(zip(used_targets, table.targets, strict=False))
    return tuple(Action(verb, names.get(target, "")) for verb, target in sequence)


def _generate_reductions(sequence: ActionSequence) -> Iterator[ActionSequence]:
    for removed_target in dict.fromkeys(action.target for action in sequence):
        yield tuple(action for action in sequence if action.target != removed_target)
    for removed_verb in dict.fromkeys(action.verb for action in sequence):
        yield tuple(action for action in sequence if action.verb != removed_verb)
    for divisor in (8, 4, 2):
        yield sequence[: len(sequence) // divisor]
    for removed_count in (1, 2):  # Two, because `stream A` cannot go without its `cancel A`.
        for indexes in combinations(reversed(range(len(sequence))), removed_count):
            yield tuple(action for index, action in enumerate(sequence) if index not in indexes)
