"""The HTML of one conversation: its summary, its transcript, and notes in the margin."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import override

from jp_review.core.exact_json import to_text
from jp_review.core.pointers import iter_leaves, split_pointer
from jp_review.core.text import format_count, format_single_line
from jp_review.core.times import format_local_time
from jp_review.layout.page.entries import detect_field_language
from jp_review.layout.page.folds import MESSAGE_KINDS
from jp_review.layout.text.documents import Document
from jp_review.layout.text.highlighting import Highlighter
from jp_review.notes.note import Note
from jp_review.reports.exports.html_markdown import (
    HighlightRange,
    render_highlighted_markdown,
    render_markdown_html,
)
from jp_review.reports.exports.html_redaction import PageRedactor
from jp_review.reports.exports.html_syntax import (
    escape_text,
    make_anchor_id,
    make_conversation_anchor,
)
from jp_review.reports.rows import ExportedNotes
from jp_review.reports.stats.trials import format_label_value
from jp_review.reports.summary.builder import SummaryBuilder
from jp_review.reports.summary.lines import list_overview_lines
from jp_review.reports.summary.model import Subagent
from jp_review.transcript.entries import extract_content
from jp_review.transcript.spans import expand_turn_span, get_span_text, iter_exportable_segments
from jp_review.transcript.steps import has_failed
from jp_review.transcript.summaries import format_entry_title, summarize_entry
from jp_review.transcript.transcript import Transcript

_DIFF = re.compile(r"```diff\n(?:(?!```).*\n?)*+")
_CHANGED_LINES = re.compile(r"(?m)^(?:(?P<added>(?:\+.*\n?)++)|(?P<removed>(?:-.*\n?)++))")


class _OwnSummaryBuilder(SummaryBuilder):
    """Reads no subagent, since the text of those is not redacted and may be private."""

    @override
    def _load_subagents(self) -> Iterator[Subagent]:
        return iter(())


class Article:
    """Unless `is_full`, it has only the turns that have notes."""

    def __init__(
        self, exported: ExportedNotes, redactor: PageRedactor, *, is_full: bool, has_title: bool
    ) -> None:
        self._exported, self._redactor = exported, redactor
        self._is_full, self._has_title = is_full, has_title
        self._transcript: Transcript = exported.context.transcript
        self._highlighter = Highlighter()
        self._notes: defaultdict[int | None, list[Note]] = defaultdict(list)
        self._highlights: defaultdict[tuple[int, str], list[HighlightRange]] = defaultdict(list)
        self._entry_tones: dict[int, str] = {}
        for note in exported.notes:
            self._notes[note.span.start.entry if note.span else None].append(note)
            if note.span is not None:
                tone = note.display_text.tone.name
                start, end = expand_turn_span(self._transcript, note.span)
                self._entry_tones |= dict.fromkeys(range(start.entry, end.entry + 1), tone)
                if start.pointer is not None or end.pointer is not None:
                    for entry, pointer, low, high in iter_exportable_segments(
                        self._transcript, note.span
                    ):
                        self._highlights[entry, pointer].append((low, high, tone))

    def render_parts(self) -> Iterator[str]:
        """Yield the `<article>` in chunks: title, labels, summary, then entries with notes."""
        name, context, notes = self._exported
        details = filter(
            None, (context.source.id, context.last_model, format_count(len(notes), "note"))
        )
        yield f'<article id="{make_conversation_anchor(context.source.id or "")}">'
        if self._has_title:
            yield f"<h2 class=title dir=auto>{escape_text(name)}</h2>"
        yield f"<p class=facts>{escape_text(' · '.join(details))}</p>"
        yield from (self._render_labels(), self._render_summary())
        yield f"<div class=general>{self._render_cards(None)}</div>"
        turn_of = self._transcript.get_turn_number
        annotated = set(map(turn_of, self._entry_tones))
        for entry in filter(self._transcript.is_annotatable, range(len(self._transcript))):
            if not self._is_full and turn_of(entry) not in annotated:
                continue
            bar = f"noted {self._entry_tones[entry]}" if entry in self._entry_tones else ""
            yield f'<section class="{self._transcript.kinds[entry]}"><div class="entry {bar}">'
            yield self._render_entry(entry)
            yield f"</div><aside>{self._render_cards(entry)}</aside></section>\n"
        yield "</article>"

    def _render_labels(self) -> str:
        """Return the exportable labels as a list, or "" if there are none."""
        source = self._exported.context.source
        if not (labels := self._exported.context.provenance["labels"]):
            return ""
        texts = [
            f"{name}: {format_label_value(value)}"
            for name, value in labels.items()
            if name != "task_id" or value != labels.get("task")
        ]
        redacted = self._redactor.redact_metadata(source, texts)[1]
        items = "".join(f"<li dir=auto>{escape_text(format_single_line(t))}" for t in redacted)
        return f"<ul class=labels>{items}</ul>"

    def _render_summary(self) -> str:
        """Return the overview of the exported entries as a definition list."""
        source = self._exported.context.source
        builder = _OwnSummaryBuilder(source, self._transcript)
        rows = [
            (line.label, line.text + "".join(text for text, _ in line.suffix))
            for line in list_overview_lines(builder.summary)
        ]
        if count := len(builder.root.activity.subagents):
            rows.append(("Omitted", format_count(count, "subagent")))
        # The names of models are not in the redacted entries.
        texts = self._redactor.redact_texts([text for _, text in rows], source)
        items = "".join(
            f"<dt>{label}<dd dir=auto>{escape_text(text)}"
            for (label, _), text in zip(rows, texts, strict=True)
        )
        return f"<dl class=summary>{items}</dl>" if items else ""

    def _render_cards(self, entry: int | None) -> str:
        """Return the cards of the notes that start at `entry`; for None, without a span."""
        return "".join(_render_card(note, self._transcript) for note in self._notes.get(entry, ()))

    def _render_entry(self, entry: int) -> str:
        """Return a turn or message under a heading, and any other entry as `<details>`."""
        transcript = self._transcript
        body = "".join(self._render_fields(entry))
        if transcript.kinds[entry] == "turn":
            mark = " · abandoned" if transcript.is_abandoned(entry) else ""
            return f"<h3 class=turn>{format_entry_title(transcript, entry)}{mark}</h3>{body}"
        if transcript.kinds[entry] in MESSAGE_KINDS:
            time = format_local_time(transcript.get_instant(entry))
            return (
                f"<h3>{escape_text(format_entry_title(transcript, entry))} <time>{time}</time></h3>"
                f"{body}"
            )
        is_open = " open" if "<mark " in body else ""
        label = "<b class=failed>✗ error</b> " if has_failed(transcript, entry) else ""
        label = ("↳ " if transcript.kinds[entry] == "result" else "") + label
        can_summarise = transcript.kinds[entry] == "config" or transcript.is_exportable(entry, "")
        describe = summarize_entry if can_summarise else format_entry_title
        summary = escape_text(format_single_line(str(describe(transcript, entry)), 140))
        return f"<details{is_open}><summary>{label}{summary}</summary>{body}</details>"

    def _render_fields(self, entry: int) -> Iterator[str]:
        """Yield the HTML of the fields of `entry`. An unsendable field shows only its quotes."""
        fields = self._transcript.decode_entry(entry)
        is_sendable = self._transcript.is_exportable(entry, "")
        content = dict(iter_leaves(extract_content(fields.value))) if is_sendable else {}
        strings = fields.strings if entry in self._entry_tones else {}
        quoted = {key: text for key, text in strings.items() if (entry, key) in self._highlights}
        for pointer, value in (content | quoted).items():
            if pointer and (len(content) > 1 or pointer not in content or pointer.count("/") > 1):
                yield (
                    "<h4>"
                    f"{escape_text('.'.join(split_pointer(pointer.removeprefix('/arguments'))))}</h4>"
                )
            if not self._transcript.is_exportable(entry, pointer):
                for low, high, tone in self._highlights[entry, pointer]:
                    quote = escape_text(value[low:high])
                    yield f'<div class=text dir=auto><mark class="{tone}">{quote}</mark></div>'
            elif isinstance(value, str):
                yield self._render_string(entry, pointer, value)
            elif pointer:
                yield f"<div class=text dir=auto>{escape_text(to_text(value))}</div>"

    def _render_string(self, entry: int, pointer: str, text: str) -> str:
        """Return `text` as rendered Markdown if it is that and can show its highlights."""
        language = detect_field_language(self._transcript, entry, pointer)
        highlights = sorted(self._highlights.get((entry, pointer), ()), key=lambda h: h[0] - h[1])
        is_prose = language == "markdown" and self._transcript.kinds[entry] != "call"
        if is_prose and (html := render_highlighted_markdown(text, highlights)) is not None:
            return f"<div class=markdown dir=auto>{html}</div>"
        styled = "".join(self._render_source(text, language, highlights))
        return f"<div class=text dir=auto>{styled}</div>"

    def _render_source(
        self, text: str, language: str, highlights: list[HighlightRange]
    ) -> Iterator[str]:
        """Yield `text` character for character, with syntax styles and note highlights."""
        if language != "markdown" and not highlights:
            # Fast path: most of a conversation is tool output without highlights.
            yield f"<span class=code>{_DIFF.sub(_colour_diff, escape_text(text))}</span>"
            return
        document = Document(text, language, self._highlighter)
        for block in range(len(document)):
            start, _, stop = document.get_bounds(block)
            styles = [style for style in document.get_styles(block) if style.role]
            overlapping = [h for h in highlights if h[0] < stop and h[1] > start]
            background = [] if document.is_prose(start) else ["code"]
            bounds = (*item[:2] for item in (*styles, *overlapping))
            edges = {offset for offset in bounds if start < offset < stop}
            for low, high in pairwise(sorted({start, stop, *edges})):
                piece = escape_text(text[low:high])
                roles = [style.role for style in styles if style.start <= low < style.end]
                if roles := roles + background:
                    piece = f'<span class="{" ".join(roles)}">{piece}</span>'
                tones = [tone for first, last, tone in overlapping if first <= low < last]
                yield f'<mark class="{tones[-1]}">{piece}</mark>' if tones else piece


def _colour_diff(diff: re.Match[str]) -> str:
    """Return the matched diff with its added and removed lines in spans."""
    return _CHANGED_LINES.sub(
        lambda lines: f"<span class={lines.lastgroup}>{lines[0]}</span>", diff[0]
    )


def render_project_notes(exported: ExportedNotes) -> Iterator[str]:
    """Yield the notes on the project as the introduction of the page."""
    for note in exported.notes:
        verdict, remarks, tone = note.display_text
        heading = f"<b>{tone.glyph} {escape_text(verdict)}</b>" if verdict else ""
        yield (
            f'<div class="introduction {tone.name}" id="{make_anchor_id(note)}">{heading}'
            f"<div class=markdown dir=auto>{render_markdown_html(remarks)}</div>"
            f"<small dir=auto>{_render_credit(note)}</small></div>"
        )


def _render_credit(note: Note) -> str:
    """Return the author and time of `note`, and its status unless it is current."""
    status = "" if note.status == "current" else note.status_text
    details = note.judge, format_local_time(note.written_at), status
    return escape_text(" · ".join(filter(None, details)))


def _render_card(note: Note, transcript: Transcript) -> str:
    """Return the margin card of `note`: verdict, quote, remarks, evidence and author."""
    reading = note.display_text
    tone = reading.tone
    quote = (
        f"<q dir=auto>{escape_text(format_single_line(note.quote, 90))}</q>" if note.quote else ""
    )
    verdict, credit = escape_text(reading.verdict or "note"), _render_credit(note)
    cited = (
        get_span_text(transcript, item.span, exportable_only=True)
        if item.span
        else item.quote or ""
        for item in note.evidence
    )
    across = (f"In {e.reference.conversation}: {e.text or e.reason}" for e in note.cross_evidence)
    evidence = "".join(
        f"<q class=evidence dir=auto>{escape_text(format_single_line(t, 300))}</q>"
        for t in (*cited, *across)
    )
    return (
        f'<div class="card {tone.name}" id="{make_anchor_id(note)}"><b>{tone.glyph} {verdict}</b>'
        f"{quote}"
        f"<p dir=auto>{escape_text(reading.remarks)}</p>{evidence}<small dir=auto>{credit}</small>"
        "</div>"
    )
