"""Runs `acp-harness` in a subprocess."""

import subprocess


def run_harness(*arguments, **options):
    return subprocess.run(["acp-harness", *arguments], capture_output=True, text=True, **options)
