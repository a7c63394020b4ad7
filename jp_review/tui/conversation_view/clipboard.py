"""Copies text, links, notes and resume commands to the clipboard."""

import asyncio
import os
import shutil
import subprocess
from contextlib import suppress
from functools import partial

from textual.app import App

from jp_review.anchors.links import Link
from jp_review.anchors.resolution import build_address
from jp_review.core.text import format_count
from jp_review.notes.tags import RESOLVED_TAG
from jp_review.transcript.spans import get_span_text
from jp_review.tui.conversation_view.state import ConversationViewState
lazy from jp_review.services.exports import format_notes_as_markdown
lazy from jp_review.services.resuming import format_resume_command


async def copy_notes(app: App[object], state: ConversationViewState) -> list[str]:
    """Copy the visible open notes as redacted Markdown. Return a status message, then warnings."""
    visible_items = (item for item in state.items.values() if not item.is_hidden)
    notes = [item.note for item in visible_items if item.status in ("current", "detached")]
    (text, note_count), warnings = await asyncio.to_thread(
        format_notes_as_markdown, state.source, state.page.transcript, notes
    )
    resolved_count = sum(RESOLVED_TAG in note.tags for note in notes)
    suffix = f" · {resolved_count:,} resolved left out" if resolved_count else ""
    if not note_count:
        return [f"No open notes to copy{suffix}", *warnings]
    copy_text(app, text)
    return [f"Copied {format_count(note_count, 'note')} as Markdown{suffix}", *warnings]


async def copy_resume_command(app: App[object], state: ConversationViewState) -> str:
    """Copy the shell command that resumes the session. Return a status message."""
    command = await asyncio.to_thread(format_resume_command, state.source)
    if command is None:
        return "No command resumes this conversation"
    copy_text(app, command)
    return f"Copied: {command}"


def copy_span(app: App[object], state: ConversationViewState, kind: str) -> str:
    """Copy the selection, else the focused note's span, else the entry. Return a status message.

    If `kind` is "link", copy a link to the span instead of its text.
    """
    navigator, transcript = state.navigator, state.page.transcript
    span = (
        navigator.span
        or (state.focused_item.span if state.focused_item else None)
        or navigator.entry_span
    )
    navigator.selection = None
    if kind == "link":
        copy_text(app, str(Link(state.source.id or "", build_address(transcript, span))))
        return "Copied the link"
    text = get_span_text(transcript, span)
    copy_text(app, text)
    return f"Copied {format_count(len(text), 'character')}"


_CLIPBOARD_COMMANDS = (
    ("WAYLAND_DISPLAY", ["wl-copy"], "utf-8"),
    ("DISPLAY", ["xclip", "-selection", "clipboard"], "utf-8"),
    ("DISPLAY", ["xsel", "--clipboard", "--input"], "utf-8"),
    ("PATH", ["pbcopy"], "utf-8"),
    ("PATH", ["clip.exe"], "utf-16"),
)


def copy_text(app: App[object], text: str) -> None:
    """Copy `text` through the terminal (OSC 52), and through a system clipboard command."""
    app.copy_to_clipboard(text)
    if not app.is_headless:
        app.run_worker(partial(_copy_to_system, text), thread=True)


def _copy_to_system(text: str) -> None:
    """Pipe `text` to the first available clipboard command, ignoring failures."""
    for required_variable, command, encoding in _CLIPBOARD_COMMANDS:
        if os.environ.get(required_variable) and shutil.which(command[0]):
            with suppress(OSError, subprocess.TimeoutExpired):
                devnull = subprocess.DEVNULL
                subprocess.run(
                    command, input=text.encode(encoding), stdout=devnull, stderr=devnull, timeout=5
                )
            return
