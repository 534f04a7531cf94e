"""The redactor's coverage of other scanners' patterns, and its false positives on source code.

    python -m tests.bench.measure_redaction gitleaks PATH/config/gitleaks.toml
    python -m tests.bench.measure_redaction detect-secrets PATH/tests/plugins
    python -m tests.bench.measure_redaction source DIRECTORY...

The first two need `pip install rstr detect-secrets`.
"""

import ast
import random
import re
import sys
import time
import tomllib
import warnings
from pathlib import Path

from acp_harness.redaction.redactor import TextRedactor

SAMPLE_COUNT = 20
SOURCE_SUFFIXES = {".py", ".js", ".mjs", ".ts", ".md", ".json", ".yml", ".yaml", ".toml", ".sh"}
SOURCE_SUFFIXES |= {".go", ".rs", ".mdx"}
# The first flags addresses, and the second a key's header line. Neither is secret.
NOT_SECRET_DETECTORS = ("IPPublicDetector", "PrivateKeyDetector")
GITLEAKS_ASSIGNMENT = r"(?:=|>|:{1,3}=|\|\||:|=>|\?=|,)"
GITLEAKS_END = r"""(?:[\x60'"\s;]|\\[nr]|$)"""


def is_redacted(text, secret):
    """Return whether at least half of `secret` is gone. A fixed prefix or a user name may stay."""
    start = text.index(secret)
    spans = TextRedactor().find_spans(text)
    if len(secret) < 6:  # Some detectors report only a prefix.
        return bool(spans)
    overlaps = (min(end, start + len(secret)) - max(begin, start) for begin, end, _ in spans)
    return 2 * sum(overlap for overlap in overlaps if overlap > 0) >= len(secret)


def report_coverage(samples_by_rule):
    missed = {}
    for rule, samples in samples_by_rule.items():
        if misses := [text for text, secret in samples if not is_redacted(text, secret)]:
            missed[rule] = misses
    for rule, misses in missed.items():
        total = len(samples_by_rule[rule])
        print(f"{rule}: missed {len(misses)} of {total}, such as {misses[0][:100]!r}")
    rule_count, miss_count = len(samples_by_rule), sum(map(len, missed.values()))
    print(f"{rule_count - len(missed)} of {rule_count} patterns without a miss")
    sample_count = sum(map(len, samples_by_rule.values()))
    print(f"{sample_count - miss_count} of {sample_count} samples")


def generate_samples(pattern, template="{}"):
    """Return (text, secret) pairs. The secret is a random match of `pattern`."""
    from rstr.xeger import Xeger

    generator = Xeger(random.Random(0))
    generator.star_plus_limit = 300  # It also caps explicit counts.
    samples = []
    for _ in range(SAMPLE_COUNT):
        secret = generator.xeger(pattern).strip()
        samples.append((template.replace("{}", secret), secret))
    return samples


def measure_gitleaks(config_path):
    samples = {}
    for rule in tomllib.loads(Path(config_path).read_text())["rules"]:
        pattern = rule.get("regex", "").removesuffix(GITLEAKS_END)
        for go_syntax, python_syntax in {
            "(?i)": "",
            "(?-i:": "(?:",
            "[[:alnum:]]": "[A-Za-z0-9]",
            r"\z": r"\Z",
        }.items():
            pattern = pattern.replace(go_syntax, python_syntax)
        if GITLEAKS_ASSIGNMENT in pattern:  # The rule needs a vendor's name before the value.
            value_pattern = pattern.partition("{0,5}")[2]
            name = rule["id"].replace("-", "_")
            samples[rule["id"]] = generate_samples(value_pattern, name + ' = "{}"')
        elif pattern:
            samples[rule["id"]] = generate_samples(pattern)
    report_coverage(samples)


def measure_detect_secrets(tests_directory):
    """Compare on the string literals of detect-secrets' tests that one of its detectors flags."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    modules = [ast.parse(path.read_text()) for path in sorted(Path(tests_directory).glob("*.py"))]
    constants = (node for tree in modules for node in ast.walk(tree) if type(node) is ast.Constant)
    texts = dict.fromkeys(node.value for node in constants if isinstance(node.value, str))
    samples = {}
    for detector in get_mapping_from_secret_type_to_class().values():
        if hasattr(detector, "denylist") and detector.__name__ not in NOT_SECRET_DETECTORS:
            pairs = [
                (text, max(secrets, key=len))
                for text in texts
                if (secrets := list(detector().analyze_string(text)))
            ]
            samples |= {detector.__name__: pairs} if pairs else {}
    report_coverage(samples)


def measure_source(*directories):
    """Print every match, so that each can be judged."""
    redactor = TextRedactor()
    paths = [
        path
        for directory in directories
        for path in sorted(Path(directory).rglob("*"))
        if path.suffix in SOURCE_SUFFIXES and path.is_file() and path.stat().st_size < 300_000
    ]
    line_count = character_count = match_count = changed_count = 0
    start_time = time.process_time()
    for path in paths:
        text = path.read_text(errors="replace")
        spans = redactor.find_spans(text)
        for start, end, _ in spans:
            before = re.split(r"\n", text[max(0, start - 50) : start])[-1].lstrip()
            print(f"{path.name}: {before}«{text[start:end][:50]}»")
        line_count, character_count = line_count + text.count("\n"), character_count + len(text)
        match_count, changed_count = match_count + len(spans), changed_count + bool(spans)
    rate = character_count / 1e6 / (time.process_time() - start_time)
    print(f"{match_count} matches in {changed_count} of {len(paths)} files, {line_count} lines")
    print(f"{rate:.1f} MB of text per CPU second")


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    commands = {
        "gitleaks": measure_gitleaks,
        "detect-secrets": measure_detect_secrets,
        "source": measure_source,
    }
    commands[sys.argv[1]](*sys.argv[2:])
