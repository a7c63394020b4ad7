"""Redacts a conversation and its notes for export, and omits text that was removed."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from msgspec.structs import replace

from jp_review.anchors.addresses import Address, Endpoint, Range, get_endpoints
from jp_review.anchors.cross_references import CrossReference
from jp_review.anchors.links import Link
from jp_review.anchors.resolution import build_address, compute_span_key, is_resolvable
from jp_review.core.errors import ReviewError, UnresolvedError
from jp_review.core.exact_json import Json
from jp_review.core.text import format_count
from jp_review.notes.note import CrossEvidence, Evidence, Note
from jp_review.redaction.addresses import capture_in_both, map_span
from jp_review.redaction.redactor import RedactionPolicy, format_counts
from jp_review.redaction.transcripts import redact_transcript
from jp_review.reports.exports.provenance import PROVENANCE_COLUMNS, read_provenance
from jp_review.reports.rows import ExportedNotes, RowBuilder
from jp_review.sources.base import Source
from jp_review.transcript.spans import Span, get_span_text
from jp_review.transcript.transcript import Transcript

_STRUCTURAL_KEYS = ("id", "schema_id", "target")


class ExportRedactor:
    """Redacts one export, and counts the replaced secrets and the omitted notes.

    Evidence in another conversation is quoted if `find_source` finds that, and if its text is
    shared or `quotes_private` is set.
    """

    def __init__(
        self,
        policy: RedactionPolicy,
        find_source: Callable[[str], Source | None] = lambda _: None,
        *,
        quotes_private: bool = False,
    ) -> None:
        self._policy, self._find_source, self._quotes_private = policy, find_source, quotes_private
        self._get_cited_transcripts = lru_cache(1)(self._redact_cited_transcript)
        self._replaced_counts: Counter[str] = Counter()
        self._marker_counts: Counter[str] = Counter()
        self._omitted_note_count = self._partly_shared_count = 0

    def prepare_notes(
        self,
        source: Source,
        transcript: Transcript,
        notes: Iterable[Note],
        *,
        only_shared: bool = False,
        with_inherited_history: bool = False,
    ) -> ExportedNotes:
        """Return `notes`, which are resolved in `transcript`, with a redacted copy of the text.

        A note on text that the user removed from the log is left out.
        """
        policy = source.extend_policy(self._policy)
        content = source.select_exportable_text(policy, only_shared=only_shared)
        exportable, provenance = content.transcript, read_provenance(source, content)
        self._partly_shared_count += content.has_unshared_content
        if with_inherited_history:
            exportable = exportable.with_inherited_history()
        redacted, redactor = redact_transcript(policy, exportable)
        mapped_notes = []
        for note in notes:
            try:
                mapped_notes.append(
                    note if redacted is transcript else _map_note(note, transcript, redacted)
                )
            except UnresolvedError:
                self._omitted_note_count += 1
        model_at = source.build_model_lookup(exportable)
        models = list(set(map(model_at, range(len(exportable) + 1))))
        texts = [_extract_texts(note) for note in mapped_notes]
        cited = [self._quote_reference(e.reference) for n in mapped_notes for e in n.cross_evidence]
        # A cited text can repeat a secret that only this conversation makes recognizable.
        title, redacted_models, provenance, cited_texts, *redacted_texts = redactor.redact_value(
            [content.title, models, provenance, [e.text for e in cited], *texts],
            is_excerpt=True,
        )
        self._replaced_counts += redactor.counts
        model_names = dict(zip(models, redacted_models, strict=True))
        context = RowBuilder(source, redacted)
        context.model_at = lambda index: model_names[model_at(index)]
        exported = [
            note if new is old else _insert_texts(note, new)
            for note, old, new in zip(mapped_notes, texts, redacted_texts, strict=True)
        ]
        labels, *location = provenance
        values = labels, redacted.attributes, *location
        context.provenance = dict(zip(PROVENANCE_COLUMNS, values, strict=True))
        quoted = (e._replace(text=text) for e, text in zip(cited, cited_texts, strict=True))
        for index, note in enumerate(mapped_notes):
            if count := len(note.cross_evidence):
                exported[index] = _set_link(replace(exported[index]), exported[index].link)
                vars(exported[index])["cross_evidence"] = tuple(islice(quoted, count))
        return ExportedNotes(title, context, exported)

    def _quote_reference(self, reference: CrossReference) -> CrossEvidence:
        """Return `reference` with its redacted text, or with the reason why that is omitted."""
        if (source := self._find_source(reference.conversation)) is None:
            return CrossEvidence(reference, reason="not quoted")
        if source.read_info().is_private and not self._quotes_private:
            return CrossEvidence(reference, reason="private")
        try:
            original, redacted = self._get_cited_transcripts(source)
            span = map_span(original, redacted, reference.locate_span(original))
        except ReviewError:
            return CrossEvidence(reference, reason="text no longer found, or private")
        return CrossEvidence(reference, text=get_span_text(redacted, span, exportable_only=True))

    def _redact_cited_transcript(self, source: Source) -> tuple[Transcript, Transcript]:
        """Return the transcript of `source`, and the redacted part of it that may be quoted."""
        policy, original = source.extend_policy(self._policy), source.read_transcript()
        exportable = source.select_exportable_text(policy, only_shared=not self._quotes_private)
        redacted, redactor = redact_transcript(policy, exportable.transcript)
        self._replaced_counts += redactor.counts
        return original, redacted

    def count_markers(self, output: str) -> str:
        """Count the markers in a piece of `output`, and return that unchanged."""
        for kind in self._replaced_counts:
            self._marker_counts[kind] += output.count(f"REDACTED:{kind}]") + output.count(
                f"REDACTED:{kind}\\]"
            )
        return output

    def list_messages(self) -> list[str]:
        """Return the messages that report what was redacted or omitted."""
        messages = []
        # An export omits most entries, and repeats some.
        if counts := self._marker_counts & self._replaced_counts:
            messages.append(f"Redacted {format_counts(counts)}.")
        if self._omitted_note_count:
            messages.append(
                f"Left out {format_count(self._omitted_note_count, 'note')} on text that is no "
                "longer in "
                "its log. --keep-removed includes them."
            )
        if self._partly_shared_count:
            count = format_count(self._partly_shared_count, "conversation")
            messages.append(
                f"Left out the entries, attributes and labels of {count} that were added or "
                "changed after sharing. Share again, or use --private."
            )
        return messages


def _map_note(note: Note, original: Transcript, redacted: Transcript) -> Note:
    """Return `note` as it is in `redacted`. Raises `UnresolvedError` if that lacks its text."""
    record, span, link = note.record, None, note.link
    if note.span is not None and record.target is not None:
        span = map_span(original, redacted, note.span)
        target, is_in_both = _capture_redacted(record.target, note.span, original, redacted)
        record = record if target == record.target else record.with_fields(target=target)
        link = str(Link(note.conversation or "", target if is_in_both else _drop_quotes(target)))
    evidence = []
    for item in note.evidence:
        with suppress(UnresolvedError):
            if item.span is not None:
                address = _capture_redacted(item.address, item.span, original, redacted)[0]
                item = Evidence(address, map_span(original, redacted, item.span))
            evidence.append(item)
    if (addresses := [item.address for item in evidence]) != record.evidence:
        record = record.with_evidence(addresses)
    key = span and compute_span_key(redacted, span)
    return _set_link(
        replace(note, record=record, span=span, span_key=key, evidence=tuple(evidence)), link
    )


def _capture_redacted(
    address: Address, span: Span, original: Transcript, redacted: Transcript
) -> tuple[Address, bool]:
    """Return an address of `span` in `redacted`, and whether it also resolves in `original`."""
    if is_resolvable(
        redacted, address, original.ids.build_aliases(span.start.entry, span.end.entry)
    ):
        return address, True
    if in_both := capture_in_both(original, redacted, span):
        return in_both, True
    return build_address(redacted, map_span(original, redacted, span)), False


def _drop_quotes(address: Address) -> Address:
    """Return `address` with only its entries and pointers."""
    ends = [Endpoint(endpoint.entry, endpoint.pointer) for endpoint in get_endpoints(address)]
    return Range(*ends) if len(ends) == 2 else ends[0]


def _set_link(note: Note, link: str | None) -> Note:
    """Override the cached `link` property of `note`, and return `note`."""
    vars(note)["link"] = link
    return note


def _list_detached_addresses(note: Note) -> list[Address]:
    """Return the target and evidence addresses of `note` that have no span."""
    target = [note.record.target] if note.record.target and note.span is None else []
    return [*target, *(item.address for item in note.evidence if item.span is None)]


def _extract_texts(note: Note) -> list[Json]:
    """Return what the transcript's redaction does not cover: author, data and detached quotes."""
    record = note.record.with_evidence([]) if note.evidence else note.record
    fields = {key: value for key, value in record.fields.items() if key not in _STRUCTURAL_KEYS}
    quotes = [
        f"{quote.prefix or ''}{quote.exact}{quote.suffix or ''}"
        for address in _list_detached_addresses(note)
        for quote in (endpoint.quote for endpoint in get_endpoints(address))
        if quote
    ]
    return [note.by, list(fields.values()), quotes]


def _insert_texts(note: Note, texts: list[Json]) -> Note:
    """Return `note` with the redacted result of `_extract_texts`."""
    author, values, quotes = texts
    keys = [key for key in note.record.fields if key not in _STRUCTURAL_KEYS]
    record, link = note.record.with_fields(**dict(zip(keys, values, strict=True))), note.link
    evidence = note.evidence
    if quotes != _extract_texts(note)[2]:
        # Without a span, it is not known which part of a detached quote the secret is.
        evidence = tuple(
            item if item.span else item._replace(address=_drop_quotes(item.address))
            for item in evidence
        )
        if record.target is not None and note.span is None:
            record = record.with_fields(target=_drop_quotes(record.target))
            link = str(Link(note.conversation or "", record.target))
    if evidence:
        record = record.with_evidence([item.address for item in evidence])
    return _set_link(replace(note, record=record, by=author, evidence=evidence), link)
