"""The ledger names real clauses and reasons, and a changed specification is noticed."""

from pathlib import Path

from acp_harness.rules import RULES
from tests.specification.ledger import REASONS, Row, find_differences, load_rows
from tests.specification.page import render_page
from tests.specification.quotes import SITE, find_status_conflicts, is_quote_at_url
from tests.specification.sentences import Sentence, read_sentences

ROWS = load_rows()
PAGE = """\
# Setup
Agents **MUST** reply. This is prose. Clients **SHOULD** [wait](/a) and MUST
retry.

```json
"It MUST NOT count."
```

## `session/new`
- The id SHOULD be short
- The id MUST be new
"""


def write_checkout(directory, text):
    (directory / "docs/protocol/v1").mkdir(parents=True)
    (directory / "docs/protocol/v1/setup.mdx").write_text(text)
    (directory / "docs/protocol/v1/schema.mdx").write_text("It MUST be excluded.")
    return directory


def test_checked_sentence_names_an_observable_clause_of_its_version():
    invalid = [
        row
        for row in ROWS
        for id, name in row.clauses
        if id not in RULES
        or RULES[id].observability == "no"
        or not RULES[id].has_clause(name, row.version)
    ]

    assert invalid == []
    assert all(row.clauses for row in ROWS if row.status == "checked")


def test_every_reason_is_used():
    assert {key for reasons in REASONS.values() for key in reasons} <= {row.target for row in ROWS}


def test_page_is_current():
    page = Path(__file__).parents[2] / "docs/specification.md"

    assert page.read_text(encoding="utf-8") == render_page(ROWS), (
        "run: python -m tests.specification --page > docs/specification.md"
    )


def test_sentences_are_split_outside_code_blocks(tmp_path):
    assert [sentence[1:] for sentence in read_sentences(write_checkout(tmp_path, PAGE), 1)] == [
        ("setup#setup", "MUST", "Agents MUST reply."),
        ("setup#setup", "MUST", "Clients SHOULD wait and MUST retry."),
        ("setup#session%2Fnew", "SHOULD", "The id SHOULD be short"),
        ("setup#session%2Fnew", "MUST", "The id MUST be new"),
    ]


def test_differences_name_each_kind_of_change(tmp_path):
    old = read_sentences(write_checkout(tmp_path / "old", PAGE), 1)
    rows = [Row(1, sentence.anchor, sentence.digest, sentence.level, "a.rule") for sentence in old]
    text = PAGE.replace("reply", "answer").replace("- The id MUST be new\n", "")
    text = text.replace("- The id SHOULD", "## Ids\nIt MUST be ASCII.\n\nThe id SHOULD")
    new = read_sentences(write_checkout(tmp_path / "new", text), 1)

    assert find_differences(rows, old) == []
    assert [line.split("\t")[::5] for line in find_differences(rows, new)] == [
        ["moved", "(was a.rule) The id SHOULD be short"],
        ["changed", "(was a.rule) Agents MUST answer."],
        ["added", "It MUST be ASCII."],
        ["removed", "(was a.rule)"],
    ]


def test_quote_must_be_in_the_linked_section(tmp_path):
    checkout, url = write_checkout(tmp_path, PAGE), f"{SITE}protocol/v1/setup"

    assert is_quote_at_url(checkout, f"{url}#setup", "Agents MUST … be new")
    assert not is_quote_at_url(checkout, f"{url}#session%2Fnew", "Agents MUST reply.")


def test_unobservable_rule_must_agree_with_the_ledger():
    sentence = Sentence(1, "page", "SHOULD", RULES["ui.display"].quote)
    row = Row(1, sentence.anchor, sentence.digest, sentence.level, "display")

    assert find_status_conflicts([row], [sentence]) == []
    assert find_status_conflicts([row._replace(target="proxy")], [sentence]) == [
        f"status\t1\tui.display\tnot observable, but {sentence.digest} is not-checked"
    ]
