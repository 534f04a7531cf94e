"""A synchronous wrapper of `Client`, which runs on an event loop in a background thread."""

import asyncio
import inspect
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, wraps
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from acp_harness.client.client import Client
from acp_harness.client.request_params import Prompt
from acp_harness.client.results import InitializeResult, PromptResult, Update
from acp_harness.client.session import Session
from acp_harness.client.session_receiver import Subagent
from acp_harness.client.state import SessionState
from acp_harness.rules.model import Finding
from acp_harness.wire.transcript import Transcript

P = ParamSpec("P")
T = TypeVar("T")
_END = object()


class BlockingProxy:
    """Wraps a client or session: coroutine methods block, and async iterators become iterators."""

    def __init__(self, target: object, loop: asyncio.AbstractEventLoop) -> None:
        self._target = target
        self._loop = loop

    def __repr__(self) -> str:
        return repr(self._target)

    def _get_member(self, name: str) -> Any:
        member = getattr(self._target, name)
        if not inspect.ismethod(member):
            return member
        return lambda *args, **options: self._call_method(member, *args, **options)

    if not TYPE_CHECKING:  # Type checkers see only the members that the subclasses declare.
        __getattr__ = _get_member

    def _call_method(self, method: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        async def invoke_method() -> Any:
            result = method(*args, **options)
            return await result if inspect.isawaitable(result) else result

        result = self._run_coroutine(invoke_method())
        if isinstance(result, AsyncIterator):
            return self._iterate_stream(result)
        return BlockingSession(result, self._loop) if isinstance(result, Session) else result

    def _iterate_stream(self, stream: Any) -> Iterator[Any]:
        try:
            while (item := self._call_method(anext, stream, _END)) is not _END:
                yield item
        finally:
            if not self._loop.is_closed():
                self._call_method(stream.aclose)

    def _run_coroutine(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # Stop the call after Ctrl-C or a test timeout.


def _make_blocking(
    method: Callable[Concatenate[Any, P], Awaitable[T]],
) -> Callable[Concatenate[BlockingProxy, P], T]:
    """Return a method with the parameters of the coroutine `method` that waits for its result."""
    return _forward_call(method)


def _make_opener(
    method: Callable[Concatenate[Any, P], Awaitable[Session]],
) -> Callable[Concatenate[BlockingProxy, P], "BlockingSession"]:
    return _forward_call(method)


def _make_iterating(
    method: Callable[Concatenate[Any, P], AsyncIterator[T]],
) -> Callable[Concatenate[BlockingProxy, P], Iterator[T]]:
    return _forward_call(method)


def _make_threadsafe(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[BlockingProxy, P], T]:
    return _forward_call(method)


def _forward_call(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call_method(self: BlockingProxy, /, *args: Any, **options: Any) -> Any:
        return self._call_method(method, self._target, *args, **options)

    return call_method


class BlockingSession(BlockingProxy):
    """A `Session` whose methods block."""

    id: str
    state: SessionState
    last_result: PromptResult | None
    history: list[Update]
    unclaimed: deque[Update]
    subagents: dict[str, Subagent]

    prompt = _make_blocking(Session.prompt)
    stream = _make_iterating(Session.stream)
    cancel = _make_threadsafe(Session.cancel)
    set_mode = _make_blocking(Session.set_mode)
    set_model = _make_blocking(Session.set_model)
    set_config_option = _make_blocking(Session.set_config_option)
    set_title = _make_blocking(Session.set_title)
    close = _make_blocking(Session.close)


class BlockingClient(BlockingProxy):
    """The value of the `acp_agent` fixture. It takes a `Client`, or the arguments of one."""

    agent: InitializeResult
    alive: bool
    cwd: Path
    findings: list[Finding]
    protocol_version: int | None
    transcript: Transcript

    start = _make_blocking(Client.start)
    close = _make_blocking(Client.close)
    initialize = _make_blocking(Client.initialize)
    authenticate = _make_blocking(Client.authenticate)
    logout = _make_blocking(Client.logout)
    auth_status = _make_blocking(Client.auth_status)
    new_session = _make_opener(Client.new_session)
    load_session = _make_opener(Client.load_session)
    resume_session = _make_opener(Client.resume_session)
    list_sessions = _make_blocking(Client.list_sessions)
    delete_session = _make_blocking(Client.delete_session)
    set_session_title = _make_blocking(Client.set_session_title)
    request = _make_blocking(Client.request)
    notify = _make_threadsafe(Client.notify)
    supports = _make_threadsafe(Client.supports)

    def __init__(self, command: Sequence[str | PathLike[str]] | Client, **options: Any) -> None:
        client = command if isinstance(command, Client) else Client(command, **options)
        super().__init__(client, asyncio.new_event_loop())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        try:
            self.close()
            with suppress(RuntimeError):
                self._run_coroutine(self._loop.shutdown_asyncgens())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    @cached_property
    def session(self) -> BlockingSession:
        """The session that `prompt` and `stream` use, opened on first use."""
        return self.new_session()

    def prompt(
        self, prompt: Prompt, *, timeout: float | None = None, collect: bool = True
    ) -> PromptResult:
        return self.session.prompt(prompt, timeout=timeout, collect=collect)

    def stream(self, prompt: Prompt, *, timeout: float | None = None) -> Iterator[Update]:
        return self.session.stream(prompt, timeout=timeout)
