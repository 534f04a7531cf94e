"""Compares the ledger and the rules' quotes with a checkout of the ACP specification."""

import argparse
import sys
from pathlib import Path

from acp_harness.rules.model import CHECKED_VERSIONS
from tests.specification.ledger import find_differences, load_rows
from tests.specification.page import render_page
from tests.specification.quotes import find_mismatches, find_status_conflicts
from tests.specification.sentences import read_sentences


def main():
    parser = argparse.ArgumentParser("python -m tests.specification", description=__doc__)
    group = parser.add_mutually_exclusive_group(required=True)
    group.add_argument("checkout", nargs="?", type=Path, help="the specification's repository")
    group.add_argument("--page", action="store_true", help="print docs/specification.md")
    arguments = parser.parse_args()
    if arguments.page:
        sys.stdout.write(render_page(load_rows()))
        return 0
    sentences = []
    for version in CHECKED_VERSIONS:
        if not (found := read_sentences(arguments.checkout, version)):
            parser.error(f"{arguments.checkout} has no pages in docs/protocol/v{version}")
        sentences += found
    rows = load_rows()
    lines = find_differences(rows, sentences) + find_status_conflicts(rows, sentences)
    lines += find_mismatches(arguments.checkout)
    print(*lines, f"{len(sentences)} sentences, {len(lines)} differences", sep="\n")
    return 1 if lines else 0


if __name__ == "__main__":
    sys.exit(main())
