"""Generated secrets in the forms that tools print them. None is real."""

import base64
import random
import string
from typing import NamedTuple

_RANDOM = random.Random(0)


class Sample(NamedTuple):
    text: str
    secrets: tuple[str, ...]
    """The parts of `text` that must not survive."""


def generate_token(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_RANDOM.choices(alphabet, k=length))


def build_sample(template, secret):
    return Sample(template.replace("%s", secret), (secret,))


def build_private_key(label, byte_count, width=64, headers=()):
    body = base64.b64encode(_RANDOM.randbytes(byte_count)).decode()
    lines = [body[start : start + width] for start in range(0, len(body), width)]
    text = "\n".join([f"-----BEGIN {label}-----", *headers, *lines, f"-----END {label}-----"])
    return Sample(text, tuple(lines))


TOKEN = generate_token(40)
HEX = generate_token(32, "0123456789abcdef")
PASSWORD = "Tr0ub4dor-xq"
RSA_KEY = build_private_key("RSA PRIVATE KEY", 200)

TOKEN_TEMPLATES = [
    *(prefix + "%s" for prefix in ("sk-", "sk-ant-api03-", "ghp_", "github_pat_", "crsr_", "hf_")),
    *(prefix + "%s" for prefix in ("xoxb-", "sk_live_", "npm_", "glpat-", "AIza", "dop_v1_")),
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.%s",
    "Authorization: Bearer %s",
    "authorization: basic %s",
    'curl -H "Authorization: token %s" https://a.test',
    "curl -H 'X-Api-Key: %s' https://a.test",
    "Cookie: theme=dark; sid=%s",
    "https://a.test/?access_token=%s&page=2",
    "https://a.test/blob?sv=1&sig=%s",
    "https://%s@a.test/repo.git",
    "https://hooks.slack.com/services/T0/B0/%s",
    "AccountName=a;AccountKey=%s;EndpointSuffix=a.test",
    "aws_secret_access_key = %s",
    "clientSecret: %s",
    "//a.test/:_authToken=%s",
    '{"apiKey": "%s"}',
    r"{\"apiKey\": \"%s\"}",
    'os.environ["API_KEY"] = "%s"',
    'token := "%s"',
    'api_key: str = "%s"',
    "deploy --token %s --force",
    '{"name": "API_KEY", "value": "%s"}',
    r"line\nsk-%s",
]
PASSWORD_TEMPLATES = [
    "postgres://me:%s@db/x",
    "redis://:%s@db:6379",
    "me:%s@tcp(db:3306)/x",
    "Server=db;User Id=me;Password=%s;Encrypt=true",
    "Server=db;Pwd=%s",
    "host=db password=%s user=me",
    "jdbc:mysql://db/x?user=me&password=%s&ssl=true",
    "export DB_PASSWORD=%s",
    "DB_PASS='%s'",
    'login(password="%s")',
    "db:\n  password: %s",
    "- name: DB_PASSWORD\n  value: %s",
    "'password' => '%s',",
    "<password>%s</password>",
    '<add key="Password" value="%s" />',
    "curl -s -u me:%s https://a.test",
    "curl https://a.test \\\n  --user 'me:%s'",
    "mysql -u root -p%s db",
    "tool --password=%s",
    "machine a.test login me password %s",
    "CREATE USER me WITH PASSWORD '%s';",
]
SAMPLES = [
    *(build_sample(template, TOKEN) for template in TOKEN_TEMPLATES),
    *(build_sample(template, PASSWORD) for template in PASSWORD_TEMPLATES),
    build_sample("AKIA%s", generate_token(16, string.ascii_uppercase + "234567")),
    build_sample("X-Auth-Token: %s", "0123456789abcdef0123"),
    build_sample("DB_PASSWORD=%s", "SuperSecret"),
    build_sample("password: %s", "VioletHorseBattery"),
    build_sample('password="%s"', "q@zx w0rd 99"),
    build_sample("Server=db;Password={%s};", "q;b9Xk7"),
    build_sample("redis://:%s@db", "q/b9Xk2"),
    build_sample("https://a.test/?token=%s", "q!b$c*d(e)f,g9h8i7j6"),
    build_sample("SECRET_KEY = '%s'", "k#9(z$@x!m2&^v*7q)w_e+r=t%y8u-i0o"),
    build_sample("DD_API_KEY=%s", HEX),
    build_sample("POSTGRES_PASSWORD: %s", "swordfish"),
    build_sample('passphrase = "%s"', "violet horse battery staple"),
    build_sample("kind: Secret\ndata:\n  url: %s", "cTdaazQteHc5eA=="),
    RSA_KEY,
    build_private_key("PRIVATE KEY", 99),
    build_private_key("OPENSSH PRIVATE KEY", 230, width=70),
    build_private_key("EC PRIVATE KEY", 121, headers=["Proc-Type: 4,ENCRYPTED", "DEK-Info: A", ""]),
]

LINE_FORMATS = {
    "plain": "{line}",
    "cat -n": "{number:6}\t{line}",
    "arrow": "{number:4}→{line}",
    "pipe": "{number:05}| {line}",
    "added": "+{line}",
    "removed": "-{line}",
    "quoted": "> {line}",
    "grep": "config/prod.txt:{number}:{line}",
    "grep context": "config/prod.txt-{number}-{line}",
    "color": "\x1b[32m{line}\x1b[m",
    "grep color": "\x1b[35m\x1b[Kprod\x1b[m\x1b[K\x1b[36m\x1b[K:\x1b[m\x1b[K{line}",
    "crlf": "{line}\r",
}


def decorate_lines(text, line_format):
    lines = enumerate(text.split("\n"), 8)
    return "".join(line_format.format(number=number, line=line) + "\n" for number, line in lines)


def split_text(text, cuts):
    ends = sorted({cut % (len(text) + 1) for cut in cuts})
    return [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True)]


def find_leaks(sample, text):
    """Return the 6-character parts of the secrets of `sample` that `text` still has."""
    parts = (secret[i : i + 6] for secret in sample.secrets for i in range(max(1, len(secret) - 5)))
    return [part for part in parts if part in text]
