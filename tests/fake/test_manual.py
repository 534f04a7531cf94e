"""docs/fake.md says what the code does."""

import re
from pathlib import Path

import pytest

from acp_fake_agent.scenario.model import KEYS
from acp_fake_agent.scenario.steps import STEPS

PAGE = (Path(__file__).parents[2] / "docs" / "fake.md").read_text(encoding="utf-8")


def find_code_blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


def read_table(heading):
    rows = PAGE.partition(f"\n| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    return [[re.findall(r"`(\w+)`", cell) for cell in row.split("|")[1:3]] for row in rows]


@pytest.mark.parametrize("number", [0, 1])
def test_python_examples_run(number):
    exec(find_code_blocks("python")[number], {})


def test_fault_example_runs(fake, spawn, tmp_path):
    (tmp_path / "mine.py").write_text(find_code_blocks("python")[2])
    fake.set_faults("mine.py:AnswersTwice")
    agent = spawn()
    assert agent.send_initialize() == agent.read()["result"]


def test_scenario_example_runs(fake, connect, run, tmp_path):
    [scenario] = find_code_blocks("yaml")
    (tmp_path / "review.yaml").write_text(scenario)
    fake.load(tmp_path / "review.yaml")
    agent = connect()
    assert agent.run_prompt("a")["message"] == "Overloaded"
    replies = {"review": ["It divides by zero."], "ticket 7": ["Closed 7."], "b": ["Hel", "lo"]}
    for prompt, chunks in replies.items():
        assert (agent.run_prompt(prompt), agent.get_chunk_texts()) == ("end_turn", chunks)
    (tmp_path / "review.yaml").write_text(scenario.replace("think", "thnik"))
    assert [run("--scenario", "review.yaml", "acp").stderr] == find_code_blocks("text")


def test_the_tables_are_complete():
    assert {name: keys for (name,), keys in read_table("Step")} == {
        n: list(k) for n, k in STEPS.items()
    }
    assert {name for names, _ in read_table("Key") for name in names} == set(KEYS)
