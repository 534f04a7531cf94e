"""The fuzzer. `strategies` is public; docs/fuzzing.md is the manual.

`search` has what its two searches share. `explorer` is the stateful one, and `run` tests framing:

    seed_cases, generator -> campaign -> oracle -> executor -> connection
                                 `-> shrink, triage

A case is a value. Hypothesis draws cases before they are used, so a seed gives the same cases
whatever the subject does, and a cassette can be converted back into a case.
"""
