"""Discovering Cursor's models."""

import asyncio
from collections.abc import Mapping

from acp_harness.backends.interface import BackendError
from acp_harness.bridge.errors import BridgeError
from acp_harness.bridge.executables import find_binary
from acp_harness.bridge.policy.errors import diagnose_failure
from acp_harness.bridge.policy.models import Models, parse_models
from acp_harness.bridge.tools.command import run_command
from acp_harness.redaction.redactor import TextRedactor
from acp_harness.settings.bridge import BridgeSettings
from acp_harness.settings.cursor import API_KEY

COMMAND_TIMEOUT_SECONDS = 5
SDK_TIMEOUT_SECONDS = 30


async def discover_models(
    settings: BridgeSettings, env: Mapping[str, str], key: str | None
) -> Models:
    """Return at least one model, from the CLI or the SDK. Raises `BridgeError`."""
    redactor, causes = TextRedactor(env), []
    sources = [] if settings.backend == "sdk" else [_list_with_command]
    if key:
        redactor.add_secret(key)
        sources += [] if settings.backend == "cursor-agent" else [_list_with_sdk]
    for source in sources:
        try:
            return await source(settings, env, key or "")
        except BridgeError as error:
            causes.append(
                " ".join(diagnose_failure(redactor.redact_text(str(error))).advice.split())
            )
    cause = "; ".join(causes) or f"the sdk backend needs a key in {API_KEY.variable}"
    raise BridgeError(f"cannot list Cursor's models: {cause}")


async def _list_with_command(settings: BridgeSettings, env: Mapping[str, str], key: str) -> Models:
    output, exit_error = await run_command(
        [find_binary(settings), "models"],
        cwd="/",
        env=env,
        timeout_seconds=COMMAND_TIMEOUT_SECONDS,
        max_output_bytes=1024 * 1024,
    )
    if not exit_error and (models := parse_models(output)):
        return models
    # When logged out, the command prints an error and still exits with 0.
    raise BridgeError(
        f"`cursor-agent models`: {exit_error or 'none are listed'}{output and ': '}{output}"
    )


async def _list_with_sdk(settings: BridgeSettings, env: Mapping[str, str], key: str) -> Models:
    from acp_harness.backends.sdk import SdkBackend

    backend = SdkBackend(api_key=key, cwd=settings.home, env=env)
    try:
        async with asyncio.timeout(SDK_TIMEOUT_SECONDS):
            models = dict(await backend.list_models())
    except BackendError as error:
        raise BridgeError(str(error)) from None
    except TimeoutError:
        raise BridgeError(f"the SDK did not respond in {SDK_TIMEOUT_SECONDS} s") from None
    finally:
        await backend.close()
    if not models:
        raise BridgeError("the SDK lists none")
    return models
