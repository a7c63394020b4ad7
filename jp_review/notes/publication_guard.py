"""Decides whether a note can go to the checkout without publishing a secret or private text."""

from collections.abc import Callable
from functools import cached_property

from jp_review.anchors.addresses import Address, get_endpoints
from jp_review.anchors.resolution import is_resolvable, resolve_address
from jp_review.core.errors import ConflictError, UnresolvedError
from jp_review.core.exact_json import Json
from jp_review.notes.record import Record
from jp_review.transcript.entry_ids import Aliases
from jp_review.transcript.spans import Span
from jp_review.transcript.transcript import Transcript
lazy from jp_review.redaction.addresses import capture_in_both, has_marker, map_span
lazy from jp_review.redaction.redactor import (
    RedactionPolicy,
    Redactor,
    count_markers,
    has_possible_secret,
)
lazy from jp_review.redaction.transcripts import redact_transcript

# How far from a quote the name or the start of a secret is looked for, before any scan.
_QUOTE_WINDOW = 100


class UnpublishableError(ConflictError):
    """A note must stay private. The message says why, as a clause."""


class MissingTextError(UnpublishableError):
    """The checkout's transcript lacks the text that a note names."""


class PublicationGuard:
    """Checks records before they are written to the checkout.

    Each transcript is read, and the secret scanner is loaded, only if a record needs it.
    """

    def __init__(
        self,
        read_transcript: Callable[[], Transcript],
        read_checkout_transcript: Callable[[], Transcript],
        get_policy: Callable[[], RedactionPolicy],
    ) -> None:
        self._read_transcript, self._read_checkout = read_transcript, read_checkout_transcript
        self._get_policy = get_policy
        self._redacted_entries: dict[tuple[int, int], Transcript] = {}

    @cached_property
    def _policy(self) -> RedactionPolicy:
        return self._get_policy()

    @cached_property
    def _checkout(self) -> Transcript:
        return self._read_checkout()

    @cached_property
    def _redactor(self) -> Redactor:
        return redact_transcript(self._policy, self._read_transcript())[1]

    def adapt_record(
        self, record: Record, aliases: Aliases | None, base: Record | None = None
    ) -> Record:
        """Return `record`, with no secret in the context of its quotes.

        Args:
            aliases: The derived IDs of the entries that `record` names.
            base: The version that is shared already. What that holds is not checked again.

        Raises:
            UnpublishableError: If its data or a quote has a secret, or the checkout lacks its text.
        """
        self.check_data(record, base)
        shared_addresses = [base.target, *base.evidence] if base else []

        def adapt_if_new(address: Address) -> Address:
            return address if address in shared_addresses else self._adapt_address(address, aliases)

        if record.target is not None and (target := adapt_if_new(record.target)) != record.target:
            record = record.with_fields(target=target)
        if (evidence := list(map(adapt_if_new, record.evidence))) != record.evidence:
            record = record.with_evidence(evidence)
        return record

    def check_author(self, author: str | None) -> None:
        """Raise `UnpublishableError` if the name `author`, which history stores, has a secret."""
        if (
            has_possible_secret(self._policy, author)
            and Redactor(self._policy, author).redact_value(author) != author
        ):
            raise UnpublishableError("its author's name holds a secret")

    def check_data(self, record: Record, base: Record | None = None) -> None:
        """Raise `UnpublishableError` if the data of `record` has a secret that `base` lacks."""
        texts = _extract_texts(record)
        if not has_possible_secret(self._policy, texts):
            return
        # The transcript has the secrets that no rule would recognize by themselves.
        old_texts = _extract_texts(base) if base else None
        redacted, old_redacted = self._redactor.redact_value([texts, old_texts], is_excerpt=True)
        new_markers = count_markers(redacted) - count_markers(texts) - count_markers(old_redacted)
        if new_markers:
            raise UnpublishableError(f"its data holds a secret ({', '.join(new_markers)})")

    def _adapt_address(self, address: Address, aliases: Aliases | None) -> Address:
        """Return `address`, recaptured if its context has a secret. Raise if it is private."""
        original = self._read_transcript()
        try:
            span = resolve_address(original, address, aliases)
        except UnresolvedError:
            span = None
        try:
            checkout_span = resolve_address(self._checkout, address, aliases)
        except UnresolvedError:
            checkout_span = None
        if checkout_span is not None and not self._is_near_secret(checkout_span, address):
            return address
        try:
            if span is None:
                raise UnresolvedError("it is detached")
            checkout_span = checkout_span or map_span(original, self._checkout, span)
        except UnresolvedError:
            raise MissingTextError("only your own copy of the conversation has its text") from None
        indexes = checkout_span.start.entry, checkout_span.end.entry
        if indexes not in self._redacted_entries:
            self._redacted_entries[indexes] = redact_transcript(
                self._policy, self._checkout, indexes
            )[0]
        redacted = self._redacted_entries[indexes]
        if is_resolvable(redacted, address, aliases) and not has_marker(address):
            return address
        if (adapted := capture_in_both(original, redacted, span)) is None:
            raise UnpublishableError("it quotes a secret")
        return adapted

    def _is_near_secret(self, span: Span, address: Address) -> bool:
        """Return False if no secret can overlap the quotes of `address`, which is at `span`."""
        for endpoint, point in zip(get_endpoints(address), span, strict=False):
            if (quote := endpoint.quote) and point.pointer and point.offset is not None:
                context_length = len(quote.prefix or "") + len(quote.suffix or "")
                radius = _QUOTE_WINDOW + len(quote.exact) + context_length
                text = self._checkout.get_text(point.entry, point.pointer)
                window = text[max(0, point.offset - radius) : point.offset + radius]
                if has_marker(address) or has_possible_secret(
                    self._policy, {point.pointer: window}
                ):
                    return True
        return False


def _extract_texts(record: Record) -> Json:
    """Return what a user wrote in `record`: all but its IDs and addresses."""
    fields = {k: v for k, v in record.fields.items() if k not in ("id", "schema_id", "target")}
    if record.evidence:
        fields["data"] = record.with_evidence([]).data
    return list(fields.values())
