import errno
import os
import signal
import subprocess
import sys

import pytest

from acp_harness.atomic import open_for_replace, write_atomically


def test_a_file_keeps_its_mode_and_its_symlink(tmp_path):
    real, link = tmp_path / "new directory/é", tmp_path / "link"
    write_atomically(real, b"old", mode=0o600)
    link.symlink_to(real)
    write_atomically(link, b"new")
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"new", 0o600)
    assert link.is_symlink()


def test_full_disk_keeps_the_old_file_and_names_it(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(OSError, match="No space left") as raised, open_for_replace(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert raised.value.filename == str(path)
    assert [(one.name, one.read_bytes()) for one in tmp_path.iterdir()] == [("file", b"old")]


def test_sigkill_in_a_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    script = """
import os, sys
from acp_harness.atomic import open_for_replace
with open_for_replace(sys.argv[1]) as file:
    file.write(b"half" * 9999)
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == b"old"


def test_a_pipe_is_written_to_and_not_replaced():
    script = "from acp_harness.atomic import *; write_atomically('/dev/stdout', b'text')"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"text"
