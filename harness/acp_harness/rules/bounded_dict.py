"""A dictionary of bounded size, which keeps memory constant over a long session."""

from collections.abc import Hashable
from itertools import islice
from typing import Final, TypeVar

MAX_ENTRIES: Final = 10_000

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_set_item = dict.__setitem__


class BoundedDict(dict[K, V]):
    """Keeps at least the `MAX_ENTRIES` newest keys. Older ones are evicted in batches."""

    has_evicted = False
    """If true, a missing key may have been evicted."""

    def __setitem__(self, key: K, value: V) -> None:
        _set_item(self, key, value)
        if len(self) > MAX_ENTRIES + (MAX_ENTRIES >> 3):
            for old_key in list(islice(self, len(self) - MAX_ENTRIES)):
                self.pop(old_key)
            self.has_evicted = True
