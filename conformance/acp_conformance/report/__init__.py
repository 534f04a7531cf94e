"""Turns case results into verdicts, an exit code, and reports for people and for CI."""
