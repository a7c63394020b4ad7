"""Notes, laid out for a person at a terminal."""

from collections.abc import Iterable
from functools import cache

from jp_review.cli.invocation import Invocation
from jp_review.core.text import escape_control_characters, format_single_line
from jp_review.core.times import format_local_time
from jp_review.notes.note import Note
from jp_review.notes.verdict_styles import Tone

_TONE_COLOURS = {
    "bad": "red",
    "good": "green",
    "warn": "yellow",
    "aside": "magenta",
    "plain": "blue",
}


def format_notes(run: Invocation, notes: Iterable[Note], indent: str = "") -> list[str]:
    @cache
    def format_badge(verdict: str | None, tone: Tone) -> str:
        return run.paint_text(
            f"{tone.glyph} {format_single_line(verdict or 'note')}", _TONE_COLOURS[tone.name]
        )

    lines = []
    for note in notes:
        verdict, remarks, tone = note.display_text
        lines.append(
            f"{indent}{format_badge(verdict, tone)}  "
            f"{run.paint_text(_format_note_facts(note), 'dim')}"
        )
        if quote := note.quote:
            lines.append(f"{indent}  “{format_single_line(quote, 160)}”")
        for line in escape_control_characters(remarks).splitlines():
            lines.append(f"{indent}  {line}")
        for evidence in note.evidence:
            location = f"@{evidence.span.start.entry + 1}" if evidence.span else "detached"
            quote = f" “{format_single_line(evidence.quote, 160)}”" if evidence.quote else ""
            lines.append(f"{indent}  ↳ {location}{quote}")
        lines += (
            f"{indent}  ↳ {format_single_line(e.reference.link)}" for e in note.cross_evidence
        )
    return lines


def _format_note_facts(note: Note) -> str:
    location = f"@{note.span.start.entry + 1}" if note.span else note.scope
    facts = [note.id, location, note.schema.name, note.judge, format_local_time(note.written_at)]
    if note.status != "current":
        facts += [note.status_text, note.reason]
    if note.private:
        facts.append("private")
    return format_single_line(" · ".join(filter(None, facts)), 1000)
