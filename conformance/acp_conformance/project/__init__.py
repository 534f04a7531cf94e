"""The API for a project's own rules and cases, for `--plugin`. See docs/project-rules.md."""

from acp_conformance.project.registry import agent_case, client_case, declare_rule
from acp_conformance.project.subject import Agent, Response, Subject
from acp_harness.rules import Rule

__all__ = ["Agent", "Response", "Rule", "Subject", "agent_case", "client_case", "declare_rule"]
