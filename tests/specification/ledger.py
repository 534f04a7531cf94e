"""The ledger: each MUST and SHOULD sentence of the pinned specification, and what covers it.

A row of `ledger.tsv` has the sentence's anchor and digest, not its text. Its target is either a
list of clauses, each written `rule` or `rule:clause`, or a key of `reasons.toml`.
"""

import csv
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

DIRECTORY = Path(__file__).parent
REASONS = tomllib.loads((DIRECTORY / "reasons.toml").read_text(encoding="utf-8"))
STATUSES = ("checked", "not-checked", "not-observable")


class Row(NamedTuple):
    version: int
    anchor: str
    digest: str
    level: str
    target: str

    @property
    def status(self):
        return next((status for status in REASONS if self.target in REASONS[status]), "checked")

    @property
    def clauses(self):
        """The (rule id, clause name) pairs of a checked sentence."""
        names = self.target.split() if self.status == "checked" else ()
        return [name.partition(":")[::2] for name in names]


def load_rows():
    with open(DIRECTORY / "ledger.tsv", encoding="utf-8", newline="") as file:
        records = csv.DictReader(file, delimiter="\t")
        return [Row(**record | {"version": int(record["version"])}) for record in records]


def find_differences(rows, sentences):
    """Returns one line for each sentence that was added, changed, moved or removed.

    A sentence counts as changed if its section also lost one.
    """
    unmatched = Counter((row.version, row.anchor, row.digest) for row in rows)
    added = []
    for sentence in sentences:
        key = sentence.version, sentence.anchor, sentence.digest
        if unmatched[key]:
            unmatched[key] -= 1
        else:
            added.append(sentence)
    row_by_key = {(row.version, row.anchor, row.digest): row for row in rows}
    removed = [row_by_key[key] for key in unmatched.elements()]
    lines = []
    for kind, field in (("moved", "digest"), ("changed", "anchor")):
        for sentence in added.copy():
            if row := _find_row(removed, sentence, field):
                added.remove(sentence)
                removed.remove(row)
                lines.append(_format_line(kind, sentence, f"(was {row.target}) {sentence.text}"))
    lines += [_format_line("added", sentence, sentence.text) for sentence in added]
    return lines + [_format_line("removed", row, f"(was {row.target})") for row in removed]


def _find_row(rows, sentence, field):
    key = sentence.version, getattr(sentence, field)
    return next((row for row in rows if (row.version, getattr(row, field)) == key), None)


def _format_line(kind, item, text):
    return f"{kind}\t{item.version}\t{item.anchor}\t{item.digest}\t{item.level}\t{text}"
