import subprocess
from pathlib import Path

import pytest
import yaml

from acp_conformance.docs_check import ComparisonError, assert_docs_match, compare_variables
from acp_conformance.docs_check.tables import find_documented_variables

CLEAN = "| Variable | Default |\n|---|---|\n| `A_ONE` | 1 |\n| `A_TWO` | see `A_OTHER` |\n"


@pytest.fixture(autouse=True)
def create_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("src").mkdir()
    Path("src/a.py").write_text('os.getenv("A_ONE")\nos.getenv("A_TWO")\nos.getenv("HOME")\n')
    Path("page.md").write_text(CLEAN)


def run_docs_check(*options):
    process = subprocess.run(
        ["acp-harness", "docs-check", *options], capture_output=True, text=True
    )
    return process.returncode, process.stdout + process.stderr


@pytest.mark.parametrize(
    "page",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# Title\nText right above.\n" + CLEAN.replace("`", ""),
        "Meaning | Name\n--- | ---\nLike A_OTHER | **A_ONE**\nx | [`A_TWO`](#a) (required)\n",
        "| Env |\n|-|\n| $A_ONE=1 |\n\n| x | y |\n|-|-|\n| a | A\\_TWO |\n\n| Id |\n|-|\n| CFG-1 |",
        "| VARIABLE |\n|-|\n| `A_ONE`<br>`A_TWO` |\n| `A_*`, `A_MORE_<N>` |\n",
        "import X from 'x'\n\n<Tabs>\n  <Tab>\n"
        + CLEAN.replace("| `", "|`").replace("\n", "\n    "),
        CLEAN + "\n```\n| Name |\n|-|\n| A_NO |\n```\n<!--\n\n| Name |\n|-|\n| A_NO |\n-->\n",
    ],
)
def test_table_syntax_variants_give_the_same_result(page):
    Path("page.md").write_bytes(page.encode())
    assert compare_variables("page.md", "src") == ([], [], 2)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((f"`A_ONE`{mark}", ["A_ONE"]) for mark in ("*", "\\*", "**", "†", "¹", "[^1]", " [A1]")),
        *((f"A_ONE{mark}", ["A_ONE"]) for mark in ("*", "¹", "<sup>1</sup>", "=ON", " REQUIRED")),
        *((f"`A_ONE` {remark}", ["A_ONE"]) for remark in ("(URL)", "(see `A_B`)", "- `ON`", "NEW")),
        ("A_ONE (URL), PORT (TCP)", ["A_ONE", "PORT"]),
        ("A_ONE or PORT", ["A_ONE", "PORT"]),
        ("`A_ONE`: URL<br>`A_TWO`: JSON", ["A_ONE", "A_TWO"]),
        ("`A_ONE` (alias `A_TWO`)", ["A_ONE", "A_TWO"]),
        ("`A_ONE*`, `A_TWO_*`", []),
    ],
)
def test_footnote_marks_and_remarks_are_not_names(cell, expected):
    Path("page.md").write_text(f"| Variable |\n|-|\n| {cell} |\n| A_LAST |\n", "utf-8")
    names = [variable.name for variable in find_documented_variables(Path("page.md"))]
    assert names == [*expected, "A_LAST"]


def test_each_difference_names_its_file_and_line():
    Path("src/a.py").write_text('os.getenv("A_ONE")\nos.getenv("A_NEW")\nos.getenv("A_" + x)\n')
    assert run_docs_check("--docs", "page.md", "--source", "src", "--prefix", "A_") == (
        1,
        "src/a.py:2: A_NEW is read but not documented\n"
        "page.md:4: A_TWO is documented but never read\n"
        'src/a.py:3: note: a name is built at run time: "A_" + x\n'
        "variables in both: 1; differences: 2\n",
    )
    with pytest.raises(AssertionError, match="A_NEW is read but not documented"):
        assert_docs_match("page.md", Path("src"))
    assert_docs_match("page.md", "src", ignore=["A_NEW", "*_TWO"])


@pytest.mark.parametrize(
    ("default", "correct", "wrong"),
    [
        ("900_000", "900,000 (15 minutes)", "90000"),
        ("True", "enabled", "off"),
        ("None", "unset: no limit", "5"),
        ('"agent acp"', "`agent acp`", "`agent`"),
        ("LIMIT", "2.5 s", "2"),
    ],
)
def test_the_defaults_of_our_own_settings_are_compared(default, correct, wrong):
    Path("src/a.py").write_text(f'LIMIT = 2.5\na = Setting("X-1", "A_ONE", parse, {default}, "")')
    table = "| Default | Variable |\n|-|-|\n| {} | A_ONE |\n"
    Path("page.md").write_text(table.format(correct))
    assert compare_variables("page.md", "src").differences == []
    Path("page.md").write_text(table.format(wrong))
    [difference] = compare_variables("page.md", "src").differences
    assert difference.startswith("page.md:3: A_ONE has the default")
    assert difference.endswith("in src/a.py:2")


def test_the_hook_takes_its_defaults_from_pyproject(monkeypatch):
    Path("pyproject.toml").write_text('[tool.acp-harness]\ndocs = "."\nsource = ["src"]\n')
    monkeypatch.chdir("src")
    [hook] = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    assert run_docs_check(*hook["entry"].split()[2:]) == (
        0,
        "variables in both: 2; differences: 0\n",
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--docs absent.md --source src", "no such file or directory: absent.md"),
        ("--docs page.md --source absent", "no such file or directory: absent"),
        ("--docs page.md --source src --prefix B_", "no table documents a variable that starts"),
        ("--docs page.md --source page.md", "nothing reads a variable in page.md"),
        ("--source src", "give --docs"),
    ],
)
def test_nothing_to_compare_is_exit_2(options, cause):
    status, output = run_docs_check(*options.split())
    assert (status, output.count("\n")) == (2, 1)
    assert cause in output


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("pyproject.toml", b"[tool", "line 1|end of document"),
        ("pyproject.toml", b"[tool.acp-harness]\nsources = 'src'", "sources .* is none of"),
        ("pyproject.toml", b"[tool.acp-harness]\nsource = 1", "must be a string"),
        ("page.md", CLEAN.encode("utf-16"), "page.md is not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(name, content, cause):
    Path("pyproject.toml").write_text("[tool.acp-harness]\nsource = 'src'")
    Path(name).write_bytes(content)
    with pytest.raises(ComparisonError, match=cause):
        compare_variables("page.md")


def test_file_extensions_are_case_insensitive():
    Path("src/a.py").rename("src/A.PY")
    Path("page.md").rename("PAGE.MD")
    assert compare_variables(".", "src") == ([], [], 2)
