"""The Hypothesis settings with which the fuzzer draws its input."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

import hypothesis
from hypothesis.configuration import set_hypothesis_home_dir

GENERATE_SETTINGS: Final = hypothesis.settings(
    hypothesis.settings.get_profile("default"),
    database=None,
    deadline=None,
    derandomize=False,
    phases=[hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
)


@contextmanager
def use_temporary_cache() -> Iterator[None]:
    """Keep Hypothesis's cache files out of the working directory."""
    with tempfile.TemporaryDirectory(prefix="acp-fuzz-") as directory:
        set_hypothesis_home_dir(directory)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)
