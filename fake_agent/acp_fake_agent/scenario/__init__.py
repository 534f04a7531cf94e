"""Scenarios: the fake's response to each prompt, written in YAML, JSON or Python."""
