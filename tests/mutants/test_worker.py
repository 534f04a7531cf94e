import subprocess
import sys

import pytest

from tests.mutants.worker import ROOT
from tests.support.processes import is_running

DETACH_AND_KILL = """
import subprocess
from tests.mutants.worker import adopt_orphans, kill_descendants

adopt_orphans()
subprocess.run(["sh", "-c", "sleep 60 >/dev/null & echo $!"], start_new_session=True)
kill_descendants()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a child subreaper")
def test_orphan_in_its_own_session_is_killed():
    output = subprocess.check_output([sys.executable, "-c", DETACH_AND_KILL], cwd=ROOT)
    assert not is_running(int(output))
