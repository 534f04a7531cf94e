"""Our own `Client` as a subject."""

import re
import sys
from pathlib import Path


def write_example_client(directory):
    """Write the manual's example, a `Client` with every service, and return its command."""
    page = (Path(__file__).parents[3] / "docs/checking-clients.md").read_text("utf-8")
    (directory / "my_client.py").write_text(*re.findall("```python\n(.*?)```", page, re.DOTALL))
    return [sys.executable, str(directory / "my_client.py")]
