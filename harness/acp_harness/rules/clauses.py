"""Clauses: the requirements of a rule, each with the basis that determines its level."""

import re
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Final, Literal, TypeAlias

Level: TypeAlias = Literal["MUST", "SHOULD", "INFO"]
Basis: TypeAlias = Literal["spec", "functional", "inferred", "project"]

LEVELS: Final[tuple[Level, ...]] = ("MUST", "SHOULD", "INFO")
"""In descending order of severity."""

SPEC_REVISION: Final = "be49d122"
"""The commit of agentclientprotocol/agent-client-protocol that the clauses quote."""

_RENAMED_PAGES: Final = {
    (2, "prompt-turn"): "prompt-lifecycle",
    (2, "draft/prompt-turn"): "draft/prompt-lifecycle",
}
_MUST_KEYWORD: Final = re.compile(r"\b(MUST|REQUIRED|SHALL)\b")
_SHOULD_KEYWORD: Final = re.compile(r"\b(SHOULD|RECOMMENDED)\b")


@dataclass(frozen=True)
class Clause:
    """One requirement of a rule. Declare it with a subclass, which fixes `basis`."""

    basis: ClassVar[Basis]

    quote: str = ""
    """The specification's sentence, without links or emphasis. "…" marks an omission."""
    _: KW_ONLY
    name: str = ""
    """Unique within the rule and protocol version; empty for the main clause."""
    summary: str = ""
    """The requirement in our words, where `quote` does not state it."""
    page: str = ""
    """The `page#anchor` of `quote`. Defaults to the rule's."""
    versions: tuple[int, ...] = ()
    """The protocol versions in which it applies. Defaults to those of the section in which no
    other clause of the rule has the same `name`."""
    level: Level = "MUST"

    @property
    def spec(self) -> str:
        """The URL of `page` in the clause's first protocol version."""
        page, separator, anchor = self.page.partition("#")
        if page.startswith("rfds/"):
            return f"https://agentclientprotocol.com/{self.page}"
        if page == "jsonrpc":
            return f"https://www.jsonrpc.org/specification{separator}{anchor}"
        version = self.versions[0]
        page = _RENAMED_PAGES.get((version, page), page)
        return f"https://agentclientprotocol.com/protocol/v{version}/{page}{separator}{anchor}"


@dataclass(frozen=True)
class Spec(Clause):
    """A sentence with a capitalised keyword. The strictest keyword in `quote` sets `level`."""

    basis = "spec"

    def __post_init__(self) -> None:
        if _MUST_KEYWORD.search(self.quote):
            return
        if not _SHOULD_KEYWORD.search(self.quote):
            raise ValueError(f"quote has no MUST or SHOULD keyword: {self.quote!r}")
        object.__setattr__(self, "level", "SHOULD")


@dataclass(frozen=True)
class Schema(Clause):
    """A message structure that the official schema or JSON-RPC 2.0 defines."""

    basis = "spec"


@dataclass(frozen=True)
class Functional(Clause):
    """Valid use of a baseline or advertised feature must not crash, hang or always fail."""

    basis = "functional"


@dataclass(frozen=True, kw_only=True)
class Inferred(Clause):
    """Our reading of a sentence without a keyword, or a requirement of a draft. Never fails."""

    basis = "inferred"

    level: Literal["SHOULD", "INFO"] = "SHOULD"
