"""Verifies each clause's quote and link against a checkout of the specification."""

from functools import cache
from itertools import takewhile

from acp_harness.rules import RULES
from tests.specification.sentences import normalize_markup, read_page_sections

SITE = "https://agentclientprotocol.com/"


@cache
def read_nested_sections(path):
    """Returns (anchor, normalized text with subsections) pairs; the anchor "" is the whole page."""
    sections = read_page_sections(path)
    nested = []
    for index, (depth, anchor, body) in enumerate(sections):
        children = takewhile(lambda later, depth=depth: later[0] > depth, sections[index + 1 :])
        nested.append((anchor, normalize_markup(" ".join([body, *(s[2] for s in children)]))))
    return nested


def is_quote_at_url(checkout, url, quote):
    page, _, anchor = url.removeprefix(SITE).partition("#")
    path = checkout / "docs" / f"{page}.mdx"
    fragments = [fragment.strip() for fragment in quote.split("…")]
    return path.exists() and any(
        name == anchor and all(fragment in text for fragment in fragments)
        for name, text in read_nested_sections(path)
    )


def find_status_conflicts(rows, sentences):
    """Returns one line for each sentence that an unobservable rule quotes, if its row disagrees."""
    status_by_key = {(row.version, row.anchor, row.digest): row.status for row in rows}
    return [
        f"status\t{sentence.version}\t{rule.id}\tnot observable, but {sentence.digest} is {status}"
        for rule in RULES.values()
        if rule.observability == "no"
        for clause in rule.clauses
        for sentence in sentences
        if sentence.version in clause.versions
        and clause.quote.partition("…")[0].strip() in sentence.text
        and (status := status_by_key.get((sentence.version, sentence.anchor, sentence.digest)))
        not in (None, "not-observable")
    ]


def find_mismatches(checkout):
    """Returns one line for each clause and version whose quote is not at its link.

    JSON-RPC 2.0 is not part of the checkout, so its quotes are skipped.
    """
    return [
        f"quote\t{version}\t{rule.id}:{clause.name}\t{clause.quote!r} is not at {clause.spec}"
        for rule in RULES.values()
        for version in rule.versions
        for clause in rule.select_version(version).clauses
        if clause.spec.startswith(SITE) and not is_quote_at_url(checkout, clause.spec, clause.quote)
    ]
