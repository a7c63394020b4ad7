"""Choosing among a note's earlier versions."""

from collections.abc import Awaitable, Callable
from functools import partial

from jp_review.core.text import format_single_line
from jp_review.core.times import format_local_time
from jp_review.layout.text.runs import make_ui_run
from jp_review.notes.note import Note
from jp_review.tui.widgets.host import Choice, Host


async def prompt_for_version(
    host: Host, versions: list[Note], on_select: Callable[[Note], Awaitable[None]]
) -> None:
    """Open a picker of `versions`, and call `on_select` with the selected one."""

    def build_choice(note: Note) -> Choice:
        parts = format_local_time(note.written_at), format_single_line(note.by or "", 30)
        origin = " ".join(filter(None, parts)) or "by hand"
        summary = format_single_line(note.display_text.summary)
        runs = [make_ui_run(f"{origin}  ", "muted"), make_ui_run(summary)]
        return Choice(runs, partial(on_select, note))

    await host.open_picker("Restore a version", list(map(build_choice, versions)))
