"""Finds and replaces secrets in text, JSON values, command lines and streams.

`redactor.TextRedactor` is the entry point; `acp_harness.cassette.redact.Redactor` extends it to
transcripts. This module imports nothing, because replay loads `spans` and `placeholder` at start.
"""
