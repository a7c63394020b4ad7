"""Converts between locators, spans and stored addresses during a save."""

from collections.abc import Callable
from contextlib import suppress

from jp_review.anchors.addresses import Address, get_endpoints
from jp_review.anchors.resolution import (
    build_address,
    build_aliases,
    compute_span_key,
    resolve_address,
)
from jp_review.anchors.targets import Locator
from jp_review.core.errors import UnresolvedError
from jp_review.core.text import expand_to_clusters
from jp_review.notes.history import NoteHistory
from jp_review.notes.record import Record
from jp_review.transcript.spans import PointKey, Span
from jp_review.transcript.transcript import Transcript


class TargetResolver:
    """Resolves notes' targets and evidence. The transcript is read only if a method needs it."""

    def __init__(
        self, read_transcript: Callable[[], Transcript], get_history: Callable[[str], NoteHistory]
    ) -> None:
        self._read_transcript, self._get_history = read_transcript, get_history

    def locate_span(self, locator: Locator | None) -> Span | None:
        """Return the span of `locator`, expanded to whole grapheme clusters."""
        return (
            None if locator is None else locate_annotatable_span(self._read_transcript(), locator)
        )

    def capture_address(self, span: Span) -> Address:
        return build_address(self._read_transcript(), span)

    def get_span_key(self, span: Span | None) -> tuple[PointKey, PointKey] | None:
        return span and compute_span_key(self._read_transcript(), span)

    def resolve_target(self, record: Record) -> Span | None:
        """Return the span of the target of `record`; None if it has no target or is detached."""
        return self.resolve_address(record, record.target) if record.target else None

    def resolve_address(self, record: Record, address: Address) -> Span | None:
        """Return the span of `address`, which belongs to `record`, or None if it is detached."""
        history = self._get_history(record.id)
        if not history.is_ambiguous(address):
            with suppress(UnresolvedError):
                return resolve_address(self._read_transcript(), address, history.aliases)
        return None

    def has_stable_target(self, record: Record, span: Span) -> bool:
        """Return whether the target of `record` resolves to `span` through stable entry IDs."""
        ids = self._read_transcript().ids
        return (
            record.target is not None
            and self.resolve_target(record) == span
            and all(
                end.entry in (ids.get_id(point.entry), ids.get_derived_id(point.entry))
                for end, point in zip(get_endpoints(record.target), span, strict=False)
            )
        )

    def derive_aliases(self, record: Record, span: Span | None = None) -> dict[str, str]:
        """Return the derived ID of each entry that `record` names. `span` is its target's."""
        locations = [(record.target, span or self.resolve_target(record))]
        locations += [
            (address, self.resolve_address(record, address)) for address in record.evidence
        ]
        aliases: dict[str, str] = {}
        for address, address_span in locations:
            if address and address_span:
                aliases |= build_aliases(self._read_transcript(), address, address_span)
        return aliases

    def get_or_derive_aliases(self, record: Record) -> dict[str, str]:
        """Return the aliases of `record` from history, or from the transcript if any is missing."""
        addresses = filter(None, (record.target, *record.evidence))
        entry_ids = {endpoint.entry for address in addresses for endpoint in get_endpoints(address)}
        known_aliases = self._get_history(record.id).aliases
        aliases = {key: derived for key, derived in known_aliases.items() if key in entry_ids}
        return aliases if aliases.keys() == entry_ids else self.derive_aliases(record)


def locate_annotatable_span(transcript: Transcript, locator: Locator) -> Span:
    """Return the span of `locator` in whole grapheme clusters. Raise if it takes no notes."""
    span = locator.locate_span(transcript)
    transcript.require_annotatable(span.start.entry)
    return _expand_to_clusters(transcript, span)


def _expand_to_clusters(transcript: Transcript, span: Span) -> Span:
    """Return `span` expanded to whole grapheme clusters, and to at least one, so it has a quote."""
    points = []
    for point, is_end in ((span.start, False), (span.end, True)):
        if point.pointer is not None and point.offset is not None:
            text = transcript.get_text(point.entry, point.pointer)
            character_index = point.offset - (is_end and span.start != span.end)
            character_index = max(0, min(character_index, len(text) - 1))
            offset = (
                expand_to_clusters(text, character_index, character_index + 1)[is_end]
                if text
                else None
            )
            point = point._replace(offset=offset)
        points.append(point)
    return Span(*points)
