"""Notes and drafts, as the app shows them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from jp_review.core.text import format_single_line
from jp_review.layout.page.note_cards import NoteCard
from jp_review.layout.text.runs import Run, make_ui_run, truncate_runs
from jp_review.layout.text.wrapping import wrap_text
from jp_review.notes.note import CrossEvidence, Evidence, Note
from jp_review.notes.verdict_styles import PLAIN, truncate_verdict
from jp_review.reports.filtering.notes import ListedNote
from jp_review.services.types import Draft
from jp_review.transcript.spans import Span

_DEFAULT_MAX_ROWS = 3
LISTED_STATUSES = ("current", "detached", "set_aside", "draft")
"""What a list of notes shows without a `status:` term."""
FILTER_PLACEHOLDER = 'words  tag:"a name"  field=value  by:name  schema:name  status:removed  -term'


def make_item_key(note_id: str, *, is_draft: bool = False) -> str:
    """Return the `NoteItem.key` of the note `note_id`, or of its draft."""
    return f"{'draft' if is_draft else 'note'} {note_id}"


class NoteItem(ListedNote):
    """The display model of a saved note or, with `draft`, of the note that it would save."""

    def __init__(
        self,
        note: Note,
        current_author: str,
        turn: int | None,
        *,
        draft: Draft | None = None,
        is_hidden: bool = False,
        tool_name: str | None = None,
        cross_evidence: Sequence[CrossEvidence] = (),
    ) -> None:
        super().__init__(note, current_author, tool_name, is_hidden=is_hidden)
        self.turn, self.draft, self.cross_evidence = turn, draft, cross_evidence

    @property
    def key(self) -> str:
        return make_item_key(self.note.id, is_draft=self.draft is not None)

    @property
    def span(self) -> Span | None:
        return self.note.span

    @property
    def status(self) -> str:
        return "draft" if self.draft else self.note.status

    def get_disabled_reason(self, action: str) -> str | None:
        """Return why `action` does not apply to this note, or None if it does."""
        if self.status == "removed":
            return "This note is removed; restore a version first"
        if self.status == "set_aside":
            return None if action in ("share", "delete") else "This note is set aside"
        if action == "share" and not self.note.private:
            return "This note is not private" if self.draft is None else "Save the draft first"
        if action in ("tag", "evidence") and self.draft is not None:
            return "Save the draft first"
        if action == "to_evidence" and (
            self.is_hidden
            or not (
                any(e.span for e in self.note.evidence) or any(e.span for e in self.cross_evidence)
            )
        ):
            is_detached = self.cross_evidence and not self.is_hidden
            return "Its evidence is detached" if is_detached else "This note has no evidence"
        if action in ("edit", "tag", "evidence") and self.is_hidden:
            return "Hidden until you judge this place"
        if action in ("reanchor", "evidence") and self.note.conversation is None:
            return "A note on the project has no place"
        return None

    @cached_property
    def card(self) -> NoteCard:
        """The displayed form of the note. If `is_hidden`, it has none of the note's data."""
        judge = self.author_label
        if self.is_hidden:
            return NoteCard(PLAIN.name, "◌", "", "hidden until you judge", judge)
        verdict, remarks, tone = self.note.display_text
        if self.draft:
            return NoteCard("warn", "✎", "draft", self.note.display_text.summary, "")
        citations = (
            *map(_format_evidence, self.note.evidence),
            *map(_format_cross_evidence, self.cross_evidence),
        )
        return NoteCard(
            tone.name, tone.glyph, verdict or "", remarks, judge, self.note.private, citations
        )

    @property
    def location_label(self) -> str:
        if self.note.reason is not None:
            return "detached"
        if self.turn:
            return f"turn {self.turn}"
        if self.note.record.target is not None:
            return "elsewhere"
        return "project" if self.note.conversation is None else "overall"

    def render_rows(
        self, width: int, subject: str = "", limit: int | None = None
    ) -> list[list[Run]]:
        """Return at most `limit` list rows. `subject` is shown if the note has no quote."""
        card, note = self.card, self.note
        label = f"{card.glyph} {truncate_verdict(card.verdict, 40) or 'note'}"
        status = note.status_text if self.status in ("superseded", "removed", "set_aside") else ""
        private = "private" if note.private else ""
        details = "".join(
            f" · {format_single_line(detail, 40)}"
            for detail in (status, private, self.location_label, card.author)
            if detail
        )
        rows = [[make_ui_run(label, f"note.{card.tone}"), make_ui_run(details, "muted")]]
        if quote := (f"“{format_single_line(note.quote)}”" if note.quote else subject):
            rows.append([make_ui_run(f"  {quote}", "quote")])
        if note.reason is not None:
            rows.append([make_ui_run(f"  {format_single_line(note.reason)}", "warning")])
        elif card.remarks:
            free_rows = (limit or _DEFAULT_MAX_ROWS) - len(rows)
            wrapped = wrap_text(
                [(format_single_line(card.remarks, 600), "")], width - 2, limit=free_rows
            )
            rows += [[make_ui_run("  "), *runs] for runs in wrapped]
        return [truncate_runs(runs, width) for runs in rows]


def _format_evidence(evidence: Evidence) -> str:
    location = f"@{evidence.span.start.entry + 1}" if evidence.span else "detached:"
    return f"{location} “{format_single_line(evidence.quote)}”" if evidence.quote else location


def _format_cross_evidence(evidence: CrossEvidence) -> str:
    if evidence.span is None:
        return format_single_line(
            f"detached: {evidence.reason} ({evidence.reference.conversation})"
        )
    quote = f" “{format_single_line(evidence.text, 200)}”" if evidence.text else ""
    return f"other conversation @{evidence.span.start.entry + 1}{quote}"


class EvidenceItem(NamedTuple):
    """The display model of a span that the note of `item` cites as evidence."""

    item: NoteItem
    is_from_other_side: bool = False

    @property
    def card(self) -> NoteCard:
        card, quote = self.item.card, self.item.note.quote
        subject = f"“{format_single_line(quote, 80)}”" if quote else self.item.location_label
        subject += " of the other side" if self.is_from_other_side else ""
        remarks = f"for {card.glyph} {card.verdict or 'note'} on {subject}"
        return NoteCard(card.tone, "↳", "evidence", remarks, "")


def iter_verdict_counts(items: Iterable[NoteItem]) -> Iterator[tuple[str, str]]:
    """Yield (text, role) pieces with the number of visible current notes for each verdict."""
    notes = (item.note for item in items if item.status == "current" and not item.is_hidden)
    counts = Counter((note.display_text.verdict, note.display_text.tone) for note in notes)
    for (verdict, tone), count in counts.most_common():
        yield f"{tone.glyph}\xa0{count:,}", f"note.{tone.name}"
        text = truncate_verdict(verdict or "no verdict", 28).replace(": ", ":\xa0")
        yield f"\xa0{text}  ", "muted"
