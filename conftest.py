"""Set-up for this repository's own tests."""

import gc
import os
import sysconfig

import pytest
from hypothesis import Phase, settings

from tests.support.processes import get_worker_count

pytest_plugins = ["tests.traceability.plugin"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
settings.register_profile("unshrunk", settings(), phases=[Phase.explicit, Phase.generate])

# Tests start our commands by name, whether or not the environment is activated.
os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]

gc.set_threshold(20_000)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return get_worker_count()


def pytest_collection_finish():
    """Exclude the modules and the test items from every later garbage collection."""
    gc.freeze()
