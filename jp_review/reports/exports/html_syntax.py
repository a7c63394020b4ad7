"""Escaping, anchors, bars and tables for the HTML report."""

from collections.abc import Iterable, Sequence
from html import escape

from jp_review.core.ids import compute_hashed_id
from jp_review.core.text import escape_control_characters
from jp_review.notes.note import Note


def escape_text(text: str) -> str:
    """Escape `text` for use as element content. The result is not safe in an attribute."""
    return escape(escape_control_characters(text), quote=False)


def make_anchor_id(note: Note) -> str:
    """Return the HTML `id` of this version of `note`."""
    name = f"{note.conversation} {note.id} {note.status} {note.written_at}"
    return f"note-{compute_hashed_id(name.encode())}"


def make_conversation_anchor(conversation_id: str) -> str:
    """Return the HTML `id` of the article of `conversation_id`."""
    return f"conversation-{compute_hashed_id(conversation_id.encode())}"


def render_bar(rate: float, interval: tuple[float, float] | None) -> str:
    """Return a bar for `rate` on a scale from 0 to 1, with a whisker for `interval`."""
    whisker = (
        f'<i style="left:{interval[0]:.1%};right:{1 - interval[1]:z.1%}"></i>' if interval else ""
    )
    return f'<div class=bar><b style="width:{rate:.1%}"></b>{whisker}</div>'


def render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table of cells that are already HTML. The first cell of a row is its heading."""
    head = "".join(f"<th>{cell}" for cell in header)
    body = "".join(f"<tr><th dir=auto>{'<td>'.join(row)}" for row in rows)
    return f"<table class=figures><thead><tr>{head}<tbody>{body}</table>\n"
