"""`acp-harness docs-check` on generated trees of five languages, compared with `grep -r`."""

import tempfile
from pathlib import Path

from tests.bench.measure import measure_interleaved, print_figures, time_command

# The extension, a filler function, and a statement that reads a variable.
LANGUAGES = [
    (".py", "def f{n}(a):\n    return [b + {n} for b in a if b]\n\n", 'x = os.getenv("{name}")\n'),
    (
        ".ts",
        "function f{n}(a: number[]) {{ return a.map(b => b + {n}); }}\n",
        "process.env.{name};\n",
    ),
    (".go", "func f{n}(a int) int {{\n\treturn a*2 + {n}\n}}\n", 'var x = os.Getenv("{name}")\n'),
    (
        ".rs",
        "fn f{n}(a: i32) -> i32 {{\n    a * 2 + {n}\n}}\n",
        'fn x() {{ env::var("{name}"); }}\n',
    ),
    (".sh", 'f{n}() {{\n  echo "$1" {n} | sort | uniq\n}}\n', 'echo "${name}"\n'),
]


def write_source_tree(root, file_count):
    """Write `file_count` files of about 3 kB; one in eleven reads a variable."""
    for index in range(file_count):
        extension, filler, read = LANGUAGES[index % len(LANGUAGES)]
        path = root / f"src/{index // 100}/m{index}{extension}"
        path.parent.mkdir(parents=True, exist_ok=True)
        text = "".join(filler.format(n=n) for n in range(60))
        path.write_text(text + read.format(name=f"APP_V{index % 40}") * (index % 11 == 0))
    rows = "".join(f"| APP_V{n} |\n" for n in range(40))
    (root / "page.md").write_text(f"| Variable |\n|---|\n{rows}")


def measure_check(file_count):
    with tempfile.TemporaryDirectory() as directory:
        write_source_tree(Path(directory), file_count)
        ours = ["acp-harness", "docs-check", "--docs=page.md", "--source=src", "--prefix=APP_"]
        figures = measure_interleaved(
            {
                "docs-check": lambda: time_command(ours, cwd=directory)[0],
                "grep -r": lambda: time_command(["grep", "-rc", "APP_", "src"], cwd=directory)[0],
            },
            rounds=3,
        )
        print_figures(f"docs-check, {file_count:,} files", figures, unit="s", against="grep -r")
        print_figures(
            "  its peak memory", {"docs-check": time_command(ours, cwd=directory)[1]}, unit="MB"
        )


if __name__ == "__main__":
    for file_count in (1000, 10_000):
        measure_check(file_count)
