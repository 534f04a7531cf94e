"""Deliberate faults, applied to a scenario or a cassette with `--fault NAME`."""
