"""Declares variants of the reference client, and starts them."""

import os
import sys

from tests.suites.client.reference.client import Client

VARIANTS = {"sound": type("FullClient", (Client,), {"uses_all_features": True}), "plain": Client}


def declare_variant(name, **methods):
    """Declare the client with some methods replaced."""
    assert name not in VARIANTS
    VARIANTS[name] = type(name, (Client,), methods)


def replace_method(method, name, **other_methods):
    """Return a decorator that declares the client with one method replaced."""
    return lambda function: declare_variant(name, **{method: function}, **other_methods)


def crash_process(*_):
    print("Crashed.", flush=True)
    os._exit(70)


def build_client_command(name="sound", version=1):
    """Return the command of a variant that offers `version`. It starts `agent acp` from PATH."""
    root = os.path.normpath(f"{__file__}/../../../../..")  # pathlib would slow down each start.
    code = (
        f"import sys;sys.path.append({root!a});from {__name__.rpartition('.')[0]} import "
        "faults,valid_variants,variants;"
        "variants.VARIANTS[sys.argv[1]](int(sys.argv[2])).run_client()"
    )
    return [sys.executable, "-I", "-S", "-c", code, name, str(version)]
