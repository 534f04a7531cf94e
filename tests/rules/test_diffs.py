"""Each file header of a `git_patch` is compared with its entry of `changes`."""

import pytest

from tests.rules.v2_builder import V2TranscriptBuilder

HUNK = "@@ -1 +1 @@\n--- a\n+++ b\n"
MOVE = {"operation": "move", "path": "/b", "oldPath": "/a"}
HEADERS = {
    "add": "diff --git /b /b\nnew file mode 100644\n",
    "delete": "diff --git /b /b\n--- /b\n+++ /dev/null\n",
    "modify": "diff --git /b /b\n--- /b\n+++ /b\n",
    "move": "diff --git /a /b\nrename from /a\nrename to /b\n",
    "copy": "diff --git /a /b\ncopy from /a\ncopy to /b\n",
}


def find_violated_clauses(text, *changes):
    diff = {
        "type": "diff",
        "changes": list(changes),
        "patch": {"format": "git_patch", "text": text},
    }
    findings = (
        V2TranscriptBuilder().start_turn().send_tool_call(content=[diff]).run_checker().findings
    )
    assert {finding.rule for finding in findings} <= {"diff.consistent"}
    return [finding.clause for finding in findings]


def build_modify(path):
    return {"operation": "modify", "path": path}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("declared", HEADERS)
@pytest.mark.parametrize("patched", HEADERS)
def test_only_the_declared_operation_is_consistent(patched, declared, newline):
    change = (MOVE if declared in ("move", "copy") else {"path": "/b"}) | {"operation": declared}
    text = (HEADERS[patched] + HUNK).replace("\n", newline)

    assert find_violated_clauses(text, change) == ([] if patched == declared else [""])


@pytest.mark.parametrize(
    ("text", "change", "clauses"),
    [
        ("diff --git a/b b/b\nold mode 100644\n", build_modify("/b"), ["absolute"]),
        ("diff --git /c /c\nBinary files /c and /c differ\n", build_modify("/b"), [""]),
        ("diff --git /a b /a b\n--- /a b\t\n+++ /a b\t\n", build_modify("/a b"), []),
        ("diff --git /a b /c dd\n", build_modify("/b"), []),  # The paths cannot be split.
        ("diff --git C:\\n C:\\n\n", build_modify("C:\\n"), []),
        ('diff --git "/\\303\\251\\t" "/\\303\\251\\t"\n', build_modify("/é\t"), []),
        ('diff --git "/é \\"" "/é \\""\n', build_modify('/é "'), []),
        ('diff --git "/\\303\\251" "/\\303\\251"\n', build_modify("/e"), [""]),
        ("diff --git /a /b\n--- /a\n+++ /b\n", MOVE, []),
        ("diff --git /b /a\nrename from /b\nrename to /a\n", MOVE, [""]),
        (HEADERS["add"], {"operation": "_com.example/touch", "path": "/b"}, []),
        (HEADERS["modify"] + HUNK + "commit 1234567\n", build_modify("/b"), ["commit-header"]),
        ("Subject: Fix\n\n" + HEADERS["modify"], build_modify("/b"), ["commit-header"]),
    ],
)
def test_header_paths_and_metadata_are_checked(text, change, clauses):
    assert find_violated_clauses(text, change) == clauses
