"""A client, a checker and a cassette format for the Agent Client Protocol.

The public names are imported on first use, which keeps the import of a submodule fast.
"""

TYPE_CHECKING = False  # Avoids importing typing. Type checkers recognize the name.
if TYPE_CHECKING:
    from acp_harness.client.public import *  # noqa: F403

__version__ = "0.1.0"


def _get_public_name(name: str) -> object:
    # Importing a submodule calls this function too, and must not load the client.
    if name[:1].isupper() or name == "__all__" or name in _FUNCTIONS:
        from acp_harness.client import public

        if hasattr(public, name):
            return getattr(public, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # With a visible `__getattr__`, a type checker accepts any imported name.
    __getattr__ = _get_public_name


def __dir__() -> list[str]:
    from acp_harness.client import public

    return [*globals(), *public.__all__]


_FUNCTIONS = (
    "build_cursor_acp_subprocess_environ",
    "credential_env_vars_from_cursor_docs",
    "default_local_agent_bin_prefix",
    "validate_explicit_api_key",
)
