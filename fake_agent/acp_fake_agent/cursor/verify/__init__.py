"""`--verify`: sends the same requests to the real Cursor CLI and to the fake, and compares."""

import asyncio
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from acp_fake_agent.cursor.profiles import PROFILES
from acp_fake_agent.cursor.verify.probe import PROMPT_COUNT, Probe
from acp_fake_agent.cursor.verify.signatures import Signatures
from acp_fake_agent.options import Options
from acp_fake_agent.runtime.errors import UsageError, format_suggestion
from acp_fake_agent.shims import NAMES, build_fake_command
from acp_harness.client.errors import ClientError
from acp_harness.printable import escape_text
from acp_harness.settings.table import copy_environment

_MAX_LINES = 12


def main(options: Options) -> int:
    """Return 0 if all signatures match, 1 if one differs, and 2 if one was not observed."""
    command = options.get_command() or [next(filter(shutil.which, NAMES), NAMES[0])]
    if not (program := shutil.which(command[0])):
        raise UsageError(f"{command[0]}: no such program; --verify needs Cursor's CLI")
    if (profile := options.get("--profile")) not in (None, *PROFILES):
        raise UsageError(f"there is no profile {profile!r}{format_suggestion(profile, PROFILES)}")
    arguments = command[1:-1] if command[-1] == "acp" else command[1:]
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with TemporaryDirectory(prefix="acp-verify-") as directory:
        work = _collect_signatures(
            [str(Path(program).absolute()), *arguments], profile, Path(directory)
        )
        try:
            return _print_comparison(*asyncio.run(work))
        except ClientError as error:
            raise UsageError(f"could not verify: {error}") from None


async def _collect_signatures(
    command: Sequence[str], profile: str | None, directory: Path
) -> tuple[Signatures, Signatures]:
    real = Probe(command, directory / "real", copy_environment())
    build = (await real.capture_output("--version")).strip()
    profile = profile or max((name for name in PROFILES if name <= build), default=min(PROFILES))
    print(f"Comparing build {escape_text(build, limit=60)} with the profile {profile}.")
    print(f"This sends {PROMPT_COUNT} short prompts in a temporary directory.\n", flush=True)
    fake = build_fake_command("--profile", profile, "--state", directory / "state")
    return await real.collect_signatures(), await Probe(
        fake, directory / "fake", {}
    ).collect_signatures()


def _print_comparison(real: Signatures, fake: Signatures) -> int:
    counts = dict.fromkeys(("same", "differs", "not seen"), 0)
    lines = []
    for name, expected in fake.items():
        observed = real[name]
        verdict = "not seen" if not observed else "same" if observed == expected else "differs"
        counts[verdict] += 1
        lines.append(f"{verdict:<9}{name}")
        if verdict == "differs":
            for side, only in (("fake", expected - observed), ("real", observed - expected)):
                lines += [f"           only {side}  {item}" for item in sorted(only)[:_MAX_LINES]]
    lines += ["", "{} same, {} different, {} not seen".format(*counts.values())]
    if counts["not seen"]:
        lines.append("What is not seen, the model did not do or your settings allow unasked.")
    encoding = sys.stdout.encoding
    for line in lines:
        print(escape_text(line, limit=160).encode(encoding, "backslashreplace").decode(encoding))
    return 1 if counts["differs"] else 2 if counts["not seen"] else 0
