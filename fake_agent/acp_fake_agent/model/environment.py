"""The environment of an agent that runs on the mock model."""

import os
import re
from collections.abc import Mapping

_VENDOR_VARIABLES = {
    "ACP_MOCK_MODEL_URL": "{model_url}",
    "OPENAI_BASE_URL": "{model_url}/v1",
    "OPENAI_API_BASE": "{model_url}/v1",
    "ANTHROPIC_BASE_URL": "{model_url}",
    "GOOGLE_GEMINI_BASE_URL": "{model_url}",
    "OPENAI_API_KEY": "dummy",
    "ANTHROPIC_API_KEY": "dummy",
    "GEMINI_API_KEY": "dummy",
}
# Variables that could select a real model or pay for one.
_WITHHELD = re.compile(
    r"(OPENAI|ANTHROPIC|CLAUDE|GEMINI|GOOGLE|CODEX|OPENCODE|AZURE|AWS"
    r"|COPILOT|QWEN|KIMI|KILO|MISTRAL|VIBE|FAST_AGENT)_.*|.*_(API_KEY|AUTH_TOKEN)"
)
# Launchers and version managers keep their downloads under the home directory.
_TOOLCHAIN_DIRECTORIES = {
    "npm_config_cache": ".npm",
    "VOLTA_HOME": ".volta",
    "BUN_INSTALL_CACHE_DIR": ".bun/install/cache",
    "UV_CACHE_DIR": ".cache/uv",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "PYTHONUSERBASE": ".local",
    "CARGO_HOME": ".cargo",
    "RUSTUP_HOME": ".rustup",
    "GOPATH": "go",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
}


def substitute_url(text: str, model_url: str) -> str:
    return text.replace("{model_url}", model_url)


def redirect_to_mock(
    env: Mapping[str, str], model_url: str, overrides: Mapping[str, str]
) -> dict[str, str]:
    """Return `env` without real credentials, with the vendors' variables and `overrides` set."""
    kept = {name: value for name, value in env.items() if not _WITHHELD.fullmatch(name)}
    no_proxy = ",".join(filter(None, (env.get("NO_PROXY") or env.get("no_proxy"), "127.0.0.1")))
    added = {**_VENDOR_VARIABLES, **overrides, "NO_PROXY": no_proxy, "no_proxy": no_proxy}
    return kept | {name: substitute_url(value, model_url) for name, value in added.items()}


def replace_home(env: Mapping[str, str], home: str) -> dict[str, str]:
    """Return `env` with `home` as the home directory. Installed toolchains remain usable."""
    toolchains = {
        name: path
        for name, relative_path in _TOOLCHAIN_DIRECTORIES.items()
        if "HOME" in env and os.path.isdir(path := os.path.join(env["HOME"], relative_path))
    }
    kept = {name: value for name, value in env.items() if not name.startswith("XDG_")}
    return toolchains | kept | {"HOME": home}
