"""Renders docs/specification.md from the ledger."""

from collections import Counter

from acp_harness.rules import SPEC_REVISION
from tests.specification.ledger import REASONS, STATUSES

_INTRODUCTION = f"""\
# Coverage of the specification

<!-- Written by `python -m tests.specification --page`. Edit the ledger, not this page. -->

The ledger, `tests/specification/ledger.tsv`, has a row for every sentence with MUST or SHOULD in
ACP v1 and v2 at revision `{SPEC_REVISION}`. A row holds the sentence's anchor and digest, and
either the [rule](rules.md) clauses that check it or the reason why none does. The mapping is
model-labelled. A sentence with both keywords counts as MUST, and a restatement counts again. The
`schema` and `migration` pages and the drafts are excluded.

| Status | Meaning |
|---|---|
| Checked | A clause covers all or part of the sentence, and a test has a fault for it. |
| Not checked | Messages, the mock model, a probe or the workspace could show a violation. |
| Not observable | None of them can. |
"""

_UPDATING = """\
## Updating to a newer revision

```sh
make specification SPEC=../agent-client-protocol
```

This lists the sentences that the checkout adds, changes, moves or removes, and the clauses whose
quote or link no longer matches, and the unobservable rules that disagree with the ledger. It
exits 1 if there is any. Update the rules, the ledger and
`SPEC_REVISION`, and then write this page again.
"""


def render_page(rows):
    versions = sorted({row.version for row in rows})
    status_titles = [status.replace("-", " ").capitalize() for status in STATUSES]
    totals = [
        (f"v{version}", level, *_count_statuses(rows, version, "level", level))
        for version in versions
        for level in ("MUST", "SHOULD")
    ]
    blocks = [
        _INTRODUCTION,
        _render_table(("ACP", "Keyword", "Sentences", *status_titles), totals),
        "## By page\n\nEach cell gives the checked sentences and all sentences.\n",
        _render_table(("Page", *(f"v{n}" for n in versions)), _count_pages(rows, versions)),
    ]
    counts = Counter((row.target, row.version) for row in rows)
    for status, title in zip(STATUSES[1:], status_titles[1:], strict=True):
        reasons = [
            (f"`{key}`", *(counts[key, version] for version in versions), text)
            for key, text in REASONS[status].items()
        ]
        header = ("Key", *(f"v{version}" for version in versions), "Reason")
        blocks += [f"## {title}\n", _render_table(header, reasons)]
    return "\n".join([*blocks, _UPDATING])


def _count_statuses(rows, version, field, value):
    counts = Counter(r.status for r in rows if (r.version, getattr(r, field)) == (version, value))
    return counts.total(), *(counts[status] for status in STATUSES)


def _count_pages(rows, versions):
    rows = [row._replace(anchor=row.anchor.partition("#")[0]) for row in rows]
    for page in sorted({row.anchor for row in rows}):
        counts = (_count_statuses(rows, version, "anchor", page) for version in versions)
        yield page, *(f"{checked} of {total}" if total else "" for total, checked, *_ in counts)


def _render_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
