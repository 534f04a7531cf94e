"""Stateful exploration: valid sequences of actions, with invariants checked after each action.

    run        executes sequences; reproduces, shrinks and confirms each violation
    generator  the Hypothesis state machine that draws sequences
    shrink     the candidates for a shorter sequence
    targets    executes one sequence on an agent or a client, through the suites' case contexts

The actions and invariants are the suites', whose fixed sequences run first.
"""
