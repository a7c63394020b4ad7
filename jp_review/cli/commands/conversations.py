"""The commands that read conversations."""

from collections.abc import Iterator
from operator import itemgetter
from pathlib import PurePath
from typing import Any

import click

from jp_review.cli.formatting import format_table
from jp_review.cli.invocation import Invocation, create_command
from jp_review.cli.options import build_conversation_argument, filter_option
from jp_review.core.text import escape_control_characters, format_single_line
lazy from jp_review.api.entries import Entry
lazy from jp_review.cli.note_text import format_notes
lazy from jp_review.core.exact_json import to_text
lazy from jp_review.core.times import format_local_time, parse_instant
lazy from jp_review.notes.note import Note
lazy from jp_review.reports.filtering.entries import EntryFilter
lazy from jp_review.services.search import Hit


@create_command("conversations", "conversations", "conversations -F json | jq -r '.[].id'")
@click.option("--archived", is_flag=True, help="List the archived conversations instead.")
@filter_option
def conversations(run: Invocation, archived: bool, terms: str) -> None:
    """List the conversations, most recently active first."""
    rows = run.workspace.overview(terms, archived=archived)

    def format_text() -> Iterator[str]:

        lines = [
            (
                row["id"],
                format_local_time(parse_instant(row["last_activated_at"])),
                *([_get_project_name(row["project"])] if run.all_projects else []),
                row["agent"],
                row["turns"],
                row["notes"],
                ("↳ " if row["parent"] else "") + row["title"] + _format_sharing_label(row),
            )
            for row in rows
        ]
        return format_table(
            run,
            (
                "ID",
                "Last active",
                *["Project"] * run.all_projects,
                "Agent",
                "Turns",
                "Notes",
                "Title",
            ),
            lines,
        )

    run.print_result(lambda: rows, format_text)
    for row in filter(lambda row: row["error"], rows):
        run.print_warning(f"{row['id']} cannot be read: {row['error']}")


def _get_project_name(directory: str | None) -> str:
    return format_single_line(PurePath(directory or "").name)


def _format_sharing_label(row: dict[str, object]) -> str:
    """Return a label for a private JP conversation, or for another agent's shared one."""
    if row["agent"] == "jp":
        return " (private)" if row["private"] else ""
    return "" if row["private"] else " (shared)"


@create_command("show", "show last", "show last --turn 2..3", "show jp://jp-c17013123456#p7r2x9m")
@build_conversation_argument()
@click.option("--turn", metavar="A[..B]", help="Only this turn, or these turns.")
@filter_option
def show(run: Invocation, conversation: str, turn: str | None, terms: str) -> None:
    """Print a conversation, with entry IDs and notes in place."""

    opened = run.workspace.conversation(conversation)
    link = conversation if conversation.startswith("jp://") else None
    entries, notes = opened.entries(turn=turn, link=link, filter=terms), opened.notes()

    def format_text() -> Iterator[str]:
        yield run.paint_text(f"{format_single_line(opened.title)} · {opened.id}", "bold")
        by_entry: dict[int | None, list[Note]] = {}
        for note in notes:
            by_entry.setdefault(note.span.start.entry + 1 if note.span else None, []).append(note)
        yield from format_notes(run, by_entry.get(None, ()), "┃ ")
        if link and ":" in link.partition("#")[2] and (quote := opened.text_at(link)):
            yield f"Linked: “{format_single_line(quote, 400)}”"
        for entry in entries:
            yield from _format_entry(run, entry, by_entry.get(entry.position, []))

    run.print_result(lambda: [entry.to_json() for entry in entries], format_text)


def _format_entry(run: Invocation, entry: Entry, notes: list[Note]) -> Iterator[str]:
    """Yield the lines of `entry`, with each of `notes` below the line where its span ends."""

    label = run.paint_text(entry.title, "red" if entry.is_error else "bold")
    flag = " ✗ error" * entry.is_error + "".join(f" ({flag})" for flag in entry.flags)
    yield ""
    name = format_single_line(f"@{entry.position} {entry.id or ''}")
    yield f"{run.paint_text(name, 'dim')}  {label}{flag}"
    pending = list(notes)
    content = entry.content
    for pointer, value in content.items():
        if len(content) > 1 or pointer.count("/") > 1:
            yield "  " + run.paint_text(format_single_line(pointer), "dim")
        text, start = to_text(value), 0
        ending_here = [
            n for n in pending if n.span and n.span.end[:2] == (entry.position - 1, pointer)
        ]
        for stop, note in sorted(
            ((_find_line_end(text, n), n) for n in ending_here), key=itemgetter(0)
        ):
            yield from _format_indented(text[start:stop])
            yield from format_notes(run, [note], "  ┃ ")
            pending.remove(note)
            start = stop
        yield from _format_indented(text[start:])
    if pending:
        yield from format_notes(run, pending, "  ┃ ")


def _find_line_end(text: str, note: Note) -> int:
    """Return the offset just past the line of `text` in which the note's quote ends."""
    offset = note.span.end.offset if note.span else None
    return len(text) if offset is None else text.find("\n", max(0, offset - 1)) + 1 or len(text)


def _format_indented(text: str) -> list[str]:
    """Return `text`, escaped and indented, as a one-item list; [] if it is empty."""
    return (
        ["    " + escape_control_characters(text).removesuffix("\n").replace("\n", "\n    ")]
        if text
        else []
    )


@create_command(
    "grep",
    "grep 'tests? pass'",
    "grep -i todo last -F json | jq -r '.[].link'",
    "grep '' --failed --command pytest",
)
@click.argument("pattern", default="")
@build_conversation_argument(required=False)
@click.option("-i", "--ignore-case", is_flag=True, help="Match in any case.")
@click.option("--fixed-strings", is_flag=True, help="Take PATTERN literally.")
@click.option("--tool", metavar="NAME", help="Only calls and results of such a tool.")
@click.option(
    "--role", metavar="ROLE", help="user, assistant, reasoning, tool, call, result, context."
)
@click.option("--failed/--not-failed", default=None, help="Only steps that failed, or did not.")
@click.option("--model", metavar="NAME", help="Only while such a model was answering.")
@click.option("--file", metavar="PATH", help="Only steps on such a file.")
@click.option("--command", metavar="TEXT", help="Only steps that ran such a command.")
@filter_option
def grep(
    run: Invocation,
    pattern: str,
    conversation: str | None,
    ignore_case: bool,
    fixed_strings: bool,
    **filters: Any,
) -> None:
    """Search the decoded text with a regular expression. Each hit has a link.

    With an empty PATTERN, each entry that passes the filters is a hit.
    """

    only = EntryFilter(**filters)
    if not pattern and only == EntryFilter():
        raise click.UsageError("Give a PATTERN or a filter.")
    scope = run.workspace if conversation is None else run.workspace.conversation(conversation)
    hits = scope.grep(pattern, ignore_case=ignore_case, literal=fixed_strings, only=only)

    def format_hit(hit: Hit) -> str:
        location = f"{hit.conversation} @{hit.position} turn {hit.turn}"
        if run.all_projects:
            location = (
                f"{_get_project_name(hit.project)} "
                f"{format_local_time(parse_instant(hit.at), '%Y-%m-%d')} {location}"
            )
        match = run.paint_text(hit.match.replace("\n", "␊"), "red")
        line = (
            f"{escape_control_characters(hit.before).lstrip()}{match}"
            f"{escape_control_characters(hit.after).rstrip()}"
        )
        return f"{run.paint_text(location, 'bold')}  {line}\n  {run.paint_text(hit.link, 'dim')}"

    run.print_result(lambda: list(hits), lambda: map(format_hit, hits))
