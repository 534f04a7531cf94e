"""Finds tokens that their issuer marks with a prefix, whatever text surrounds them."""

import re
from collections.abc import Iterator

from acp_harness.redaction.spans import Range
from acp_harness.redaction.values import is_random

# A match of one of these is a token.
_UNAMBIGUOUS = {
    "1Password": r"ops_eyJ[\w+/=-]{40,}|A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}",
    "age": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    "AWS": r"(?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16}(?![A-Za-z0-9])",
    "Cursor": r"key_[0-9a-f]{40,}|crsr_[A-Za-z0-9]{16,}",
    "GitHub": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[\w-]{20,}",
    "GitLab": r"(?:gl(?:pat|dt|ft|rt|cbt|ptt|oas|imt|soat|ffct|agent)-|GR1348941)[\w-]{20,}"
    r"(?:\.[0-9a-z]{2}\.?[0-9a-z]{7,9})?",
    "Google": r"AIza[\w-]{35,}|ya29\.[\w.-]{29,}[\w-]|GOCSPX-[\w-]{24,}",
    "JWT": r"eyJ[\w-]{8,}+=*\.e[\w-]{8,}+=*(?:\.[\w-]+=*)?",
    "OpenAI, Anthropic": r"sk-(?:[\w-]{0,200}?(?=[A-Za-z]{0,15}[0-9A-Z])[A-Za-z0-9]{16})[\w-]*",
    "PyPI": r"pypi-AgE[\w-]{40,}",
    "Slack": r"xox[abeoprs](?:\.xox[bp])?-[A-Za-z0-9-]{10,}|xapp-\d-[A-Za-z0-9-]{10,}",
    "Stripe": r"[sr]k_(?:live|test|prod)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9+/]{24,}=*",
    "npm, Hugging Face, Groq, xAI": r"(?:npm_|hf_|gsk_|xai-)[A-Za-z0-9]{30,}",
}
# These prefixes also begin identifiers, so at least 16 random characters must follow.
_PREFIXES = (
    *("sk-", "sk_", "pplx-", "r8_", "nvapi-", "tvly-", "pcsk_", "lsv2_", "api_org_", "csk-", "fw_"),
    *("glsa_", "dop_v1_", "doo_v1_", "dor_v1_", "dp.pt.", "dp.st.", "dckr_pat_"),
    *("shpat_", "shpca_", "shppa_", "shpss_", "shippo_live_", "shippo_test_", "sq0atp-", "sq0csp-"),
    *("duffel_live_", "duffel_test_", "sbp_", "nfp_"),
    *("sb_secret_", "lin_api_", "ntn_", "figd_", "pul-", "pnu_", "rdme_", "rubygems_", "CLOJARS_"),
    *(
        "xkeysib-",
        "sntryu_",
        "PMAK-",
        "HRKU-",
        "fio-u-",
        "fo1_",
        "ico-",
        "p8e-",
        "tk-us-",
        "tskey-",
    ),
    *("hvs.", "hvb.", "sha256~", "sgp_", "sm_aat_", "sm_pat_", "sm_sat_", "s-s4t2", "FLWSECK"),
)
# A match of one of these is a token if it is random.
_AMBIGUOUS = {
    "prefix": f"(?:{'|'.join(map(re.escape, _PREFIXES))})(?P<body>[\\w=-]{{16,}})",
    "base64 after a prefix": r"(?:glc_|sntrys_|fm[12][ar]?_|ABSK|bedrock-api-key-)[\w+/]{32,}=*\w*",
    "base64 of a known start": r"(?:eyJrIjoi|ZXlKaGJHY2lPaU|cmVmdGtu)[\w+/-]{40,}=*",
    "Airtable": r"pat[A-Za-z0-9]{14}\.[a-f0-9]{64}",
    "Alibaba": r"LTAI[A-Za-z0-9]{12,20}\b",
    "Artifactory": r"AKCp[A-Za-z0-9]{60,}|AP[0-9A-F][A-Za-z0-9]{22,24}(?![\w+/=-])",
    "Atlassian": r"ATATT3[\w=-]{100,}",
    "Authress": r"(?:sc|ext|scauth|authress)_\w{5,30}\.\w{4,6}\.acc[_-][\w-]+\.[\w+/=-]{30,}",
    "Azure": r"[\w~.]{3}\dQ~[\w~.-]{31,34}",
    "ClickHouse": r"4b1d(?=\w*[g-z])[A-Za-z0-9]{38}\b",
    "Cloudflare": r"v1\.0-[a-f0-9]{24}-[a-f0-9]{100,}",
    "Databricks": r"dapi[a-f0-9]{32}(?:-\d)?",
    "Discord": r"[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,38}(?![\w-])",
    "Dynatrace": r"dt0c01\.[A-Za-z0-9]{24}\.[A-Za-z0-9]{64}",
    "EasyPost": r"EZ[AT]K[A-Za-z0-9]{54}",
    "Harness": r"[ps]at\.[\w-]{22}\.[A-Za-z0-9]{24}\.[A-Za-z0-9]{20}",
    "Mailchimp": r"[0-9a-f]{32}-us\d{1,2}\b",
    "MaxMind": r"[A-Za-z0-9]{6}_[A-Za-z0-9]{29}_mmk",
    "Meta, Square": r"EAA[ACM][\w-]{56,}(?![\w+/=-])",
    "Octopus": r"API-[A-Z0-9]{26,32}\b",
    "PlanetScale": r"pscale_(?:tkn|pw|oauth)_[\w.=-]{31,}[\w=-]",
    "SendGrid": r"SG\.[\w-]{20,24}\.[\w-]{39,}",
    "Telegram": r"(?:bot)?\d{8,10}:[\w-]{35}(?![\w-])",
    "Terraform": r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{60,}",
    "Twilio": r"SK[0-9a-fA-F]{32}\b",
    "Vault": r"s\.(?=[A-Za-z]*\d)[A-Za-z0-9]{24}\b",
}
# A diff mark or a grep prefix may touch a token, and so may an escape such as `\n` or `%3D`.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[23][0-9A-F]))"
_TOKEN = re.compile(
    f"{_START}(?:(?P<unambiguous>{'|'.join(_UNAMBIGUOUS.values())})"
    f"|{'|'.join(_AMBIGUOUS.values())})",
    re.ASCII,
)
TRIGGERS = (_TOKEN.pattern,)
# `_TOKEN` is slow, so it runs only inside these.
_CANDIDATE = re.compile(r"[\w.+/=~:-]{15,}", re.ASCII)
_BINARY_DATA = re.compile(r"[A-Za-z0-9+/]{1024,}+=*")


def find_tokens(text: str) -> Iterator[Range]:
    """Yield the range of each token in `text`."""
    for candidate in _CANDIDATE.finditer(text):
        # An image contains every short prefix by chance.
        is_binary = _BINARY_DATA.fullmatch(candidate[0]) is not None
        for match in () if is_binary else _TOKEN.finditer(text, *candidate.span()):
            if match["unambiguous"] or is_random(match["body"] or match[0]):
                yield match.span()
