"""The examples of docs/client.md run as they stand."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/client.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
PROGRAM_TEMPLATE = (
    "import asyncio\nfrom acp_harness import Client\nasync def main():\n{}\nasyncio.run(main())"
)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_example_runs(example, tmp_path):
    program = (
        example
        if "asyncio.run" in example
        else PROGRAM_TEMPLATE.format(textwrap.indent(example, " "))
    )
    command = [sys.executable, "-W", "error", "-c", program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
