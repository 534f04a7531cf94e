"""Keeps secrets and personal data out of transcripts. See docs/redaction.md."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from acp_harness.cassette.chunks import (
    EnvelopeTest,
    R,
    Run,
    cache_replacements,
    join_runs,
    rewrite_runs,
    split_runs,
    unpack_matching_runs,
    unpack_runs,
)
from acp_harness.cassette.json_strings import list_literals, select_literals
from acp_harness.cassette.rewrite import decode_text, map_event
from acp_harness.redaction.declarations import DECLARING_FIELDS, find_dotenv_secrets, is_dotenv
from acp_harness.redaction.names import AUTH_FIELD
from acp_harness.redaction.personal_data import find_account_emails, remove_personal_data
from acp_harness.redaction.redactor import TextRedactor
from acp_harness.redaction.spans import replace_spans
from acp_harness.wire.transcript import Effect, Entry, Event, FileChange, Transcript

if TYPE_CHECKING:
    from acp_harness.redaction.prefilter import Prefilter


class Redactor(TextRedactor):
    """A `TextRedactor` that also redacts transcripts."""

    _undeclared: dict[str, None] | None = None
    """While a transcript is redacted, the secrets that the scanner has found in it."""

    def transcript(
        self, transcript: Sequence[Entry], *, keep_personal_data: bool = False
    ) -> Transcript:
        """Return `transcript`, entry for entry, without secrets even in its joined chunks."""
        (runs,) = self.redact_runs([split_runs(transcript)], keep_personal_data=keep_personal_data)
        return join_runs(runs)

    def redact_runs(
        self, processes: Sequence[list[R]], *, keep_personal_data: bool = False
    ) -> list[list[R]]:
        """Redact the runs of several processes. A secret of one is replaced in all."""
        processes = [unpack_matching_runs(runs, _has_sensitive_field) for runs in processes]
        for runs in processes:
            for run in runs:
                if isinstance(run, Run):
                    self._learn_event(run.envelope)
        for runs in () if keep_personal_data else processes:
            for index, run in enumerate(runs):
                if isinstance(run, Run):
                    runs[index] = self._remove_personal_data(run)
        self._undeclared = {}
        redacted = self._rewrite_processes(processes)
        undeclared, self._undeclared = self._undeclared, None
        # A secret that only its context revealed may be repeated without that context.
        for secret in undeclared:
            self._learn_undeclared("", secret)
        return self._rewrite_processes(processes) if undeclared else redacted

    def _name_undeclared(self, secret: str) -> str:
        if self._undeclared is not None:
            self._undeclared[secret] = None
        return super()._name_undeclared(secret)

    def _learn_event(self, event: Event) -> None:
        if isinstance(event, dict):
            self.learn_json(event)
        elif isinstance(event, Effect):
            self.learn_json(event.data)
        elif isinstance(event, FileChange) and event.content and is_dotenv(event.path):
            self.learn_dotenv(decode_text(event.content))

    def _remove_personal_data(self, run: Run) -> Run:
        if not isinstance(run.envelope, dict):
            return run
        for address in find_account_emails(run.envelope):
            self._index_secret("email", address, whole_word=False)
        message = remove_personal_data(run.envelope)
        return run if message is run.envelope else run._replace(envelope=message)

    def _rewrite_processes(self, processes: Sequence[list[R]]) -> list[list[R]]:
        transform = partial(self._redact_event, cache_replacements(self.redact_text))
        unpacked = (unpack_runs(runs, self._build_secret_test) for runs in processes)
        return [rewrite_runs(runs, self.find_spans, transform) for runs in unpacked]

    def _build_secret_test(self, envelopes: bytes) -> EnvelopeTest | None:
        if secrets := select_literals(envelopes, self.has_secret):
            return lambda envelope: not secrets.isdisjoint(list_literals(envelope))
        return None

    def _redact_event(self, redact: Callable[[str], str], event: Event) -> Event:
        if isinstance(event, dict):
            message: Event = self._redact_value(event, "", redact)
            return message
        if isinstance(event, Effect):
            return event._replace(data=self._redact_value(event.data, "", redact))
        event = map_event(event, lambda text, key: self._redact_field(text, key, redact(text)))
        if isinstance(event, FileChange) and is_dotenv(event.path):
            return map_event(event, lambda text, _: self._mask_dotenv(text))
        return event

    def _mask_dotenv(self, text: str) -> str:
        """Replace the values in a `.env` file that are too short or common to search for."""
        secrets = find_dotenv_secrets(text)
        spans = (
            (start, end, self._mask_value(name, text[start:end])) for name, start, end in secrets
        )
        return replace_spans(text, spans)


def _has_sensitive_field(envelopes: bytes) -> bool:
    """Return whether the JSON may have a key that marks its value as a secret or personal data."""
    return bool(_compile_field_filter().select_groups(envelopes))


@cache
def _compile_field_filter() -> "Prefilter[str]":
    from acp_harness.redaction.prefilter import Prefilter

    exact_keys = "|".join([*DECLARING_FIELDS, "availableCommands"])
    # `$` in `AUTH_FIELD` also matches before a final newline.
    return Prefilter({"field": [rf'{AUTH_FIELD.pattern}(?:\\n)?":', f'"(?:{exact_keys})":']})
