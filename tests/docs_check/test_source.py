"""In each sample, the names with YES are reads and those with NO are not."""

import re

import pytest

from acp_conformance.docs_check.model import VariableRead
from acp_conformance.docs_check.source import find_reads

PYTHON = '''
import os
from os import environ, environ as e, getenv
from names import SHARED
import names
# os.environ["A_NO1"]
"""os.getenv('A_NO2')"""
LOCAL = "A_YES1"
os.environ[LOCAL], os.environ.get("A_YES2", "A_NO3"), os.getenv(key="A_YES3"), getenv("A_YES4")
"A_YES5" in environ, "A_YES6" not in os.environ, e["A_YES7"], os.getenv(SHARED)
os.environ["A_NO4"] = "x"
del os.environ["A_NO5"]
os.getenv(names.OTHER), os.getenv("PATH"), development["A_NO6"]
for name in ("A_YES10", "A_YES11"):
    os.environ.get(name)
class Config:
    def flag(self, default, name: str = "A_YES12"):
        return os.environ.get(name, default)
def outer(which):
    return Config().flag("A_NO7", which) or outer(which)
outer("A_YES13"), outer(which="A_YES14")
def build(env):
    return env.get("A_YES15"), env["lower"], env[anything]
'''
NAMES = 'SHARED = "A_YES8"\nOTHER: Final = "A_YES9"\nUNUSED = "A_NO8"\n'
TYPESCRIPT = """
// process.env.A_NO1
const text = "process.env.A_NO2", pattern = /process.env.A_NO3'/;
process.env.A_YES1, process.env["A_YES2"], process.env?.A_YES3, `${process.env.A_YES4}`;
const { A_YES5, A_YES6: renamed, A_YES7 = "A_NO4", [KEY]: keyed, ...rest } = process.env;
export const KEY = "A_YES8" as const;
process.env.A_NO5 = "1"; delete process.env.A_NO6;
function f(source: Pick<Env, "A_NO7"> = process.env) { return source.A_YES9 }
const flag = (name: string) => Boolean(process.env[name]), short = n => Bun.env[n];
flag("A_YES10"); short(`A_YES11`); Deno.env.get("A_YES12"); import.meta.env.A_YES13;
for (const name of ["A_YES14"]) "A_YES15" in process.env && process.env[name];
spawn("x", { env: { ...process.env, A_NO8: "1" } });
"""
JSX = "const a = <p>Don't set process.env.A_NO1 {process.env.A_YES1}</p>;"
GO = """package main
// os.Getenv("A_NO1")
const key = "A_YES1"
func get(fallback, name string) string { v, _ := os.LookupEnv(name); return v }
func main() {
    os.Getenv(key); os.Getenv(`A_YES2`); get("A_NO2", "A_YES3"); os.Setenv("A_NO3", "x")
    local := "A_YES4"
    os.Getenv(local)
    for _, n := range []string{"A_YES5", "A_YES6"} { os.Getenv(n) }
}
"""
RUST = """
/* env::var("A_NO1") */
const KEY: &str = "A_YES1";
fn get(name: &str) -> bool { std::env::var_os(name).is_some() }
fn main() {
    env::var(KEY); get("A_YES2"); option_env!("A_YES3"); env::set_var("A_NO2", "x");
    println!("{:?}", std::env::var("A_YES4"));
}
#[cfg(test)]
mod tests { fn t() { env::var("A_NO3"); } }
"""
SHELL = """#!/usr/bin/env bash
# $A_NO1
echo "$A_YES1 ${A_YES2:-x}" '$A_NO2' A_NO3 $((A_YES3 + 1))
A_NO4=1; echo "$A_NO4"
A_YES4="$A_YES4:more"
A_YES5=1 command; echo $A_YES5
for A_NO5 in a b; do echo $A_NO5; done
cat <<END
$A_YES6
END
"""
PYDANTIC = """
PREFIX = "A_"
class Base(pydantic_settings.BaseSettings):
    # env_prefix = "NO_"
    model_config = SettingsConfigDict(env_prefix=PREFIX)
    yes1: int = 1
    _no1: int
    no2: ClassVar[int] = 2
    other: str = Field(validation_alias=AliasChoices("A_YES2", "a_yes3"))
class More(Base):
    yes4: Annotated[int, Field(gt=0)]
class Old(BaseSettings):
    s5: str
    class Config:
        env_prefix = "a_ye"
class Plain(BaseModel):
    a_no3: int
"""


def scan_files(directory, files, prefix="A_"):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    found = list(find_reads([directory], (prefix,)))
    names = {
        one.name for one in found if isinstance(one, VariableRead) and one.name.startswith(prefix)
    }
    return names, {one.expression for one in found if not isinstance(one, VariableRead)}


@pytest.mark.parametrize("transform", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    "files",
    [
        {"a.py": PYTHON, "names.py": NAMES},
        {"a.ts": TYPESCRIPT},
        {"a.js": JSX},
        {"a.go": GO},
        {"a.rs": RUST},
        {"a.sh": SHELL},
    ],
    ids=lambda files: next(iter(files)),
)
def test_reads_are_distinguished_from_mentions(tmp_path, files, transform):
    expected = set(re.findall(r"A_YES\d+", "".join(files.values())))
    assert scan_files(tmp_path, {name: transform(text) for name, text in files.items()}) == (
        expected,
        set(),
    )


def test_pydantic_settings_fields_are_found(tmp_path):
    assert scan_files(tmp_path, {"a.py": PYDANTIC}) == ({f"A_YES{n}" for n in range(1, 6)}, set())


@pytest.mark.parametrize(
    ("name", "text", "expression"),
    [
        ("a.py", 'os.getenv(f"A_{x}")', 'f"A_{x}"'),
        ("a.py", 'name = "A_" + x\nos.environ[name]', '"A_" + x'),
        ("a.py", "def get(name):\n  return os.getenv(name)", "name"),
        ("a.py", "class S(BaseSettings, env_prefix=f()):\n  a: int", "f()"),
        ("a.ts", "process.env[`A_${x}`]", "`A_${x}`"),
        ("a.go", 'package a\nfunc f() { os.Getenv("A_" + x) }', '"A_" + x'),
        ("a.rs", 'fn f() { env::var(format!("A_{x}")); }', 'format!("A_{x}")'),
        ("script", "#!/bin/sh\necho ${!name}", "${!name}"),
    ],
)
def test_a_name_built_at_run_time_is_reported_and_not_guessed(tmp_path, name, text, expression):
    assert scan_files(tmp_path, {name: text}) == (set(), {expression})


def test_same_function_name_in_another_file_is_not_resolved(tmp_path):
    files = {
        "a.py": "def get(name):\n  return os.getenv(name)",
        "b.py": 'from a import get\nget("A_YES")',
        "c.py": 'def get(name): ...\nget("A_NO")',
        "d.py": 'table.get("A_NO"), a.get("A_YES")',
    }
    assert scan_files(tmp_path, files) == ({"A_YES"}, set())


def test_tests_and_ignored_files_do_not_count(tmp_path):
    paths = ["tests/a.py", "test_a.py", "a_test.py", "node_modules/a.py", "gen/a.py", "lib/b.py"]
    files = {f"src/{path}": 'os.getenv("A_NO")' for path in paths}
    files |= {"src/lib/keep.py": 'os.getenv("A_YES")', "src/lib/.gitignore": "*.py\n!keep.py"}
    scan_files(tmp_path, files | {".gitignore": "gen/", ".git/HEAD": "", "src/LICENSE": "$A_NO"})
    assert scan_files(tmp_path / "src", {}) == ({"A_YES"}, set())
    assert scan_files(tmp_path / "src/gen", {}) == ({"A_NO"}, set())
