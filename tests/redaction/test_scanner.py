"""Secrets that nobody declared: what is found, and what is left alone."""

import base64
import json
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_harness.redaction import assignments
from acp_harness.redaction.ansi import strip_escapes
from acp_harness.redaction.redactor import TextRedactor
from tests.redaction.samples import (
    LINE_FORMATS,
    RSA_KEY,
    SAMPLES,
    TOKEN,
    build_private_key,
    decorate_lines,
    find_leaks,
)

redact = TextRedactor().redact_text


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.text[:24])
def test_a_secret_is_found_behind_every_decoration(sample):
    for line_format in LINE_FORMATS.values():
        text = decorate_lines(f"before\n{sample.text}\nafter", line_format)
        redacted = redact(text)
        assert not find_leaks(sample, redacted), redacted
        assert redact(redacted) == redacted
        for line, redacted_line in zip(text.split("\n"), redacted.split("\n"), strict=True):
            assert "[redacted]" in redacted_line or redacted_line == line


@given(st.sampled_from(SAMPLES), st.integers(0, 400), st.integers(1, 9), st.booleans())
def test_a_highlight_inside_a_secret_does_not_hide_it(sample, start, length, as_json):
    start %= len(sample.text)
    text = sample.text[:start], sample.text[start:][:length], sample.text[start + length :]
    code = r"\u001b" if as_json and "\\" not in sample.text else "\x1b"
    highlighted = f"{text[0]}{code}[01;31m{text[1]}{code}[m{text[2]}"
    assert not find_leaks(sample, strip_escapes(redact(highlighted)))


@given(st.text(string.ascii_letters + string.digits + "-._~!$&'()*+,;=:%@", max_size=12))
def test_a_url_password_may_have_any_legal_character(middle):
    url = "amqp://me:%s@db.test:5672/queue?a=b"
    if "..." not in middle and "***" not in middle:
        assert redact(url.replace("%s", f"q7{middle}Zk")) == url.replace("%s", "[redacted]")


@given(st.text(string.ascii_letters + string.digits + "-._~!$'*+,:@/?%", max_size=12))
def test_a_query_value_may_have_any_legal_character(middle):
    url = "https://a.test/?password=%s&page=2"
    if "..." not in middle and "***" not in middle:
        assert redact(url.replace("%s", f"q7x{middle}Zk4")) == url.replace("%s", "[redacted]")


def test_a_private_key_is_found_in_json_in_part_and_without_markers():
    lines = RSA_KEY.text.split("\n")
    headless = "MIIEowIBAAKCAQEA" + "\n".join(lines[1:-1])[16:]
    putty = "Private-Lines: 5\n" + "\n".join(lines[1:-1])
    texts = [json.dumps(RSA_KEY.text), " ".join(lines), "\n".join(lines[:3]), "\n".join(lines[2:])]
    texts += [decorate_lines(RSA_KEY.text, form) for form in ("{line}^M$", "{{+{line}+}}")]
    for text in (*texts, headless, putty):
        assert not find_leaks(RSA_KEY, redact(text)), text


def test_a_diff_of_a_private_key_keeps_its_marks():
    redacted = redact(decorate_lines(RSA_KEY.text, "+{line}"))
    assert redacted.split("\n")[1:-2] == ["+[redacted]"] * len(RSA_KEY.secrets)


def test_a_color_code_separates_a_token_from_a_word():
    assert redact(f"\x1b[1mkey\x1b[0mghp_{TOKEN}") == "\x1b[1mkey\x1b[0m[redacted]"


@pytest.mark.parametrize(
    "text",
    [
        'login(password="testpass123")',
        'URL = "postgres://user:pass@localhost/db"',
        'IMAGE = "docker://alpine:3.19@sha256:abc"',
        "postgres://app:${DB_PASSWORD}@db and https://{user}:{password}@a.test",
        "API_KEY=your-api-key-here\nPASSWORD=changeme\nSECRET=<secret>\nTOKEN=$GH_TOKEN",
        "POSTGRES_PASSWORD=${POSTGRES_PASSWORD:?Variable not set}",
        "task-force-for-the-long-weekend-2024",
        "pip install sk-learn-compatible-estimators",
        "API_KEY=os.environ['API_KEY'] and API_KEY=get_key_v2()",
        "api_key = settings.api_key_v2; token = parse_base64_payload(x); password: str = field1",
        "password = request.form2, secret: Optional[Secret256]",
        "private_key: Ed25519PrivateKey\nself._ed25519_key = ed25519_key",
        "client_secret: z.ZodOptional<z.ZodString>;\npassword: string\n",
        '{"password": "Password must have 8 characters", "secret": "client_secret"}',
        'password_file = "/run/secrets/db1"\nprivate_key = "keys/id_ed25519.pem"',
        'override_settings(AUTH_USER_MODEL="tests.CustomUserWithM2m")',
        "{file:!0,password:!0,image:!0}",
        "JWT_SECRET=change-me-in-production\nDB_PASSWORD=$(cat /run/db1)",
        "Server=db;Password={password};",
        "PWD=/home/ada/project2",
        "use the --username and --password options",
        f'cache_key = "{TOKEN}"; nextPageToken = "{TOKEN}"',
        "Bearer authentication is described at https://a.test:8080/x@y",
        "https://a.test:8080?email=ada@a.test git@a.test:org/repo.git",
        "550e8400-e29b-41d4-a716-446655440000 da39a3ee5e6b4b0d3255bfef95601890afd80709",
        f'if line == "-----BEGIN PRIVATE KEY-----":\n    return "{"a" * 64}"',
        build_private_key("CERTIFICATE", 300).text,
        base64.b64encode(random.Random(0).randbytes(3000)).decode() + "/AKIA" + "Q7" * 8 + "/a",
    ],
    ids=lambda text: text[:24],
)
def test_text_without_a_secret_is_unchanged(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "template",
    [
        *("aws configure set aws_secret_access_key %s", "ENV API_KEY %s", "requirepass %s"),
        *("The password is %s.", "API key: `%s`", "**Password:** %s", "| token | %s |"),
        *("define('DB_PASSWORD', '%s');", 'os.getenv("SECRET_KEY", "%s")', "password: |\n  %s"),
        *("auth=('bob', '%s')", "http -a bob:%s example.com", "mongosh -u bob -p %s"),
        *("db.test:5432:app:bob:%s", "echo %s | docker login --password-stdin"),
        *("https%%3A%%2F%%2Fbob%%3A%s%%40host", "&quot;password&quot;:&quot;%s&quot;"),
        *("password=pass=key=token=%s", "123456789012345|%s0Qp3Zx8Vn1Kd"),
    ],
)
def test_a_labelled_secret_is_found_outside_an_assignment(template):
    assert "Zr4Tw7Vb" not in redact(template % "Xk29fLq8Zr4Tw7Vb")


@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
@pytest.mark.parametrize("offset", range(50, 53))
def test_base64_is_replaced_only_if_it_holds_a_secret(encode, offset):
    words = f"API_KEY={TOKEN}", "x"
    secret, other = (encode(f"{'.' * offset} {word}\n".encode()).decode() for word in words)
    assert redact(f"blob {secret}").split() == ["blob", "[redacted]"]
    assert redact(other) == other


def test_a_quoted_capitalised_password_is_found():
    assert redact('{"password": "Sunshine"}') == '{"password": "[redacted]"}'


def test_repeated_assignments_are_examined_in_short_pieces(monkeypatch):
    lengths = []
    monkeypatch.setattr(assignments, "is_literal_secret", lambda value: lengths.append(len(value)))
    text = "password=" * 2000
    assert redact(text) == text
    assert sum(lengths) < 2 * len(text)


HEX = "3f2a9c41d07be85566a1c0f4e2d93b7a81c5d6e0"


@pytest.mark.parametrize(
    "template",
    [
        *("Your API key for Datadog is %s.", "The key is `%s`", "access token (1 hour): %s"),
        *("I set the token to %s", "The token you need is:\n\n%s\n", "Log in with %s"),
        *("%s is your API key", "Use %s as the token for CI", "credential -> %s", "auth %s"),
    ],
)
@pytest.mark.parametrize("length", [32, 40])
def test_a_hexadecimal_token_is_found_next_to_a_credential_word(template, length):
    assert redact(template % HEX[:length]) == template % "[redacted]"


@pytest.mark.parametrize(
    "template",
    [
        *("%s Fix the token refresh", "Fix the token refresh %s", "Fixed the key bug in %s"),
        *("Rotate the key\n%s Add tests", "The commit for the key is %s", "monkey is %s"),
        *("The hash of the key is %s", "The cache key is %s", "uses: acme/auth@%s"),
        *("%s  keys/token.txt", "The key for the test is tests/%s.json", "%s is the key change"),
    ],
)
def test_a_commit_id_or_hash_near_a_credential_word_is_unchanged(template):
    assert redact(template % HEX) == template % HEX


@pytest.mark.parametrize(
    "template",
    [
        *("db:\n  password: %s\n", "password = %s", "db_password=%s", "<password>%s</password>"),
        *("psql --password %s --host db", "The password is %s.", "password: %s  # admin"),
    ],
)
def test_an_unquoted_capitalised_password_is_found_but_not_a_type_or_status(template):
    for password in ("Sunshine", "BlueFalcon"):
        assert redact(template % password) == template % "[redacted]"
    for word in ("Optional", "SecretStr", "String", "CharField", "Required"):
        assert redact(template % word) == template % word


@pytest.mark.parametrize("declaration", ["from app import Vault, Cipher", "class Cipher: ..."])
def test_a_declared_type_is_not_a_password(declaration):
    text = f"{declaration}\n\nclass Login:\n    password: Cipher\n"
    assert redact(text) == text
