"""The commands that write and list notes."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import click

from jp_review.cli import options
from jp_review.cli.invocation import Invocation, create_command
from jp_review.core.errors import NotFoundError
from jp_review.core.text import escape_control_characters, format_count, format_single_line
lazy from jp_review.api.notes import Annotatable
lazy from jp_review.cli.note_text import format_notes
lazy from jp_review.notes.filters import Filter
lazy from jp_review.notes.note import Note

_conversation_and_id = click.argument(
    "names", nargs=-1, metavar="CONVERSATION ID", shell_complete=options.complete_conversations
)


@create_command(
    "add",
    """add last --quote 'all tests pass' --data '{"verdict": "wrong"}'""",
    """add last --schema eval.quality --data '{"outcome": "pass"}'""",
    "add --batch labels.jsonl",
)
@options.build_conversation_argument(required=False)
@options.project_option
@options.add_target_options
@click.option("--schema", metavar="SCHEMA", help="A name or a schema_id.  [default: review-note]")
@click.option("--data", metavar="JSON", help="Inline, @FILE, or - for standard input.")
@click.option("--id", "note_id", metavar="ID", help="Your own ID, which makes this safe to repeat.")
@click.option("--author", metavar="NAME", help="Who the note is by.")
@click.option("--reply-to", metavar="ID", help="On the text of this note, and as private as it is.")
@click.option("--batch", metavar="FILE", help="JSON Lines of notes, or - for standard input.")
@click.option("--replace", is_flag=True, help="With --batch, update the notes whose IDs exist.")
def add(
    run: Invocation,
    conversation: str | None,
    project: bool,
    schema: str | None,
    data: str | None,
    note_id: str | None,
    author: str | None,
    reply_to: str | None,
    batch: str | None,
    replace: bool,
    **target: Any,
) -> None:
    """Add a note. Without a target or a link, it is on the whole conversation."""
    if batch is not None:
        note_options = conversation, data, note_id, reply_to, *target.values()
        if project or any(value is not None for value in note_options):
            raise click.UsageError(
                "With --batch, the lines say where each note goes and what it is."
            )
        lines, _ = run.read_argument(
            batch if batch == "-" else f"@{batch.removeprefix('@')}", "the batch"
        )
        notes = run.workspace.add_batch(lines, schema=schema, author=author, replace=replace)
        print_notes(run, notes, "Added or updated" if replace else "Added")
        return
    if replace:
        raise click.UsageError("--replace needs --batch. To change one note, use `edit`.")
    options.validate_note_owner(conversation, project)
    if data is None:
        raise click.UsageError("Give the note's --data.")
    value, note_target = run.read_json(data, "--data"), options.parse_target(conversation, target)
    note = run.find_note_owner(conversation).add(
        value, note_target, schema=schema, id=note_id, author=author, reply_to=reply_to
    )
    if note is None or note.status == "removed":
        run.print_warning(f"The note {note_id} was removed, and stays so.")
    _print_note(run, note)


@create_command(
    "edit",
    """edit last h4w8c2d --merge '{"verdict": "check"}'""",
    "edit last h4w8c2d --quote 'two ignored'",
)
@_conversation_and_id
@options.project_option
@click.option("--data", metavar="JSON", help="Replace the data.")
@click.option("--merge", metavar="JSON", help="Replace these top-level fields.")
@click.option("--evidence", metavar="LINK", help="Attach this place as evidence.")
@options.add_target_options
def edit(
    run: Invocation,
    names: tuple[str, ...],
    project: bool,
    data: str | None,
    merge: str | None,
    evidence: str | None,
    **target: Any,
) -> None:
    """Change a note's data, or move it to another target."""
    conversation, note_id = options.split_owner_and_id(names, project)
    if data is not None and merge is not None:
        raise click.UsageError("Give --data or --merge, not both.")
    given = {key: text for key, text in (("data", data), ("merge", merge)) if text is not None}
    changes = {key: run.read_json(text, f"--{key}") for key, text in given.items()}
    note_target = options.parse_target(None, target)
    if not changes and note_target is None and evidence is None:
        raise click.UsageError("Give --data, --merge, --evidence or a target.")
    if evidence is not None and (changes or note_target is not None):
        raise click.UsageError("Give --evidence by itself.")
    owner = run.find_note_owner(conversation)
    if evidence is None:
        _print_note(run, owner.edit(note_id, target=note_target, **changes))
    else:
        _print_note(run, owner.attach(note_id, evidence))


@create_command("rm", "rm last h4w8c2d", "rm last h4w8c2d --purge", "rm --author model-judge")
@_conversation_and_id
@options.project_option
@click.option("--purge", is_flag=True, help="Erase it from history too. This cannot be undone.")
@click.option("--author", metavar="NAME", help="Every note by this author, such as a judge.")
def rm(
    run: Invocation, names: tuple[str, ...], project: bool, purge: bool, author: str | None
) -> None:
    """Remove a note, or dismiss one set aside. `restore` brings it back."""
    if author is not None:
        if names or project or purge:
            raise click.UsageError("Give --author by itself.")
        count = run.workspace.judge.remove_notes(author)
        run.print_result(
            lambda: {"author": author, "notes": count, "status": "removed"},
            lambda: [f"Removed {format_count(count, 'note')}."],
        )
        return
    conversation, note_id = options.split_owner_and_id(names, project)
    run.find_note_owner(conversation).remove(note_id, purge=purge)
    status = "purged" if purge else "removed"
    run.print_result(
        lambda: {"id": note_id, "status": status},
        lambda: [f"{status.title()} {format_single_line(note_id)}."],
    )
    if purge:
        run.print_warning("Git commits, other checkouts, forks and exports are not cleaned.")


@create_command("restore", "restore last h4w8c2d", "restore last --all")
@_conversation_and_id
@options.project_option
@click.option("--all", "everything", is_flag=True, help="Every missing note that nobody removed.")
def restore(run: Invocation, names: tuple[str, ...], project: bool, everything: bool) -> None:
    """Bring back a note that was removed, set aside or damaged."""
    conversation, note_id = options.split_owner_and_id(names, project, needs_id=not everything)
    if everything:
        print_notes(run, run.find_note_owner(conversation).restore_all(), "Restored")
    else:
        _print_note(run, run.find_note_owner(conversation).restore(note_id))


@create_command("share", "share last --dry-run", "share last h4w8c2d", "share --from runs/")
@click.argument(
    "names",
    nargs=-1,
    metavar="CONVERSATION… | CONVERSATION ID…",
    shell_complete=options.complete_conversations,
)
@options.project_option
@options.add_redaction_options
@click.option("--dry-run", is_flag=True, help="Only show what would be written and redacted.")
def share(
    run: Invocation,
    names: tuple[str, ...],
    project: bool,
    patterns: tuple[str, ...],
    no_redact: bool,
    keep_removed: bool,
    dry_run: bool,
) -> None:
    """Put private notes, and the redacted logs that they are on, in the checkout.

    With --from and no CONVERSATION, this shares those of its conversations that have notes.
    """
    owners: list[Annotatable]
    note_ids: tuple[str, ...] = ()
    if run.from_paths and not names and not project:
        owners = [listed for listed in run.workspace.conversations() if listed.notes()]
        # Their shared snapshots must lose the text that was edited out of the file.
        owners += (listed for listed in run.workspace.list_replaced() if not listed.is_private)
    elif project:
        owners, note_ids = [run.find_note_owner(None)], names
    else:
        options.validate_note_owner(names[0] if names else None, project)
        owners, note_ids = _split_share_arguments(run, names)
    redact = options.parse_redact_options(patterns, no_redact)
    notes = [
        note
        for owner in owners
        for note in owner.share(
            *note_ids, redact=redact, keep_removed=keep_removed, dry_run=dry_run
        )
    ]
    print_notes(run, notes, "Would share" if dry_run else "Shared")


def _split_share_arguments(
    run: Invocation, names: tuple[str, ...]
) -> tuple[list[Annotatable], tuple[str, ...]]:
    """Return the conversations and note IDs in `names`. IDs are those of the first one's notes."""

    first, other_names = run.find_note_owner(names[0]), names[1:]
    if other_names and not {note.id for note in first.notes(Filter(history=True))}.isdisjoint(
        other_names
    ):
        return [first], other_names
    try:
        return [first, *map(run.find_note_owner, other_names)], ()
    except NotFoundError as cause:
        raise NotFoundError(f"{cause.message} Nor is there a note with that ID.") from None


@create_command(
    "list", "list last", "list --where verdict=wrong -F json | jq -r '.annotations[].link'"
)
@options.build_conversation_argument(required=False)
@options.project_option
@options.add_filter_options
def list_notes(run: Invocation, conversation: str | None, project: bool, **only: Any) -> None:
    """List notes. By default, the project's and every conversation's."""

    options.validate_note_owner(conversation, project, optional=True)
    scope = (
        run.find_note_owner(conversation) if conversation is not None or project else run.workspace
    )
    chosen = options.parse_filter(**only)
    notes = scope.notes(chosen)

    def format_heading(name: str | None) -> str:
        return (
            "The project" if name is None else f"{format_single_line(notes.titles[name])} · {name}"
        )

    def format_text() -> Iterator[str]:
        for name, group in groupby(notes, key=lambda note: note.conversation):
            yield "\n".join(
                [run.paint_text(format_heading(name), "bold"), *format_notes(run, group, "  "), ""]
            )
        counts = [format_count(len(notes), "note")]
        hidden = {
            "superseded (--history)": notes.superseded_count,
            "detached (--detached)": notes.detached_count,
            "set aside (--set-aside)": notes.set_aside_count,
        }
        if chosen.is_for_current:
            counts += [f"{count:,} {kind}" for kind, count in hidden.items() if count]
        yield run.paint_text(" · ".join(counts), "dim")

    run.print_result(notes.to_json, format_text)


@create_command("check", "check", "check last")
@options.build_conversation_argument(required=False)
@options.project_option
@options.filter_option
def check(run: Invocation, conversation: str | None, project: bool, terms: str) -> int:
    """Exit 1 if a note is detached, invalid, unreadable or lost. Changes nothing."""
    options.validate_note_owner(conversation, project, optional=True)
    if conversation is None and not project:
        problems = run.workspace.check(terms)
    elif terms:
        raise click.UsageError(
            "--filter selects conversations: leave out CONVERSATION and --project."
        )
    else:
        problems = run.find_note_owner(conversation).check()
    run.print_result(
        lambda: {"problems": problems, "set_aside": problems.set_aside},
        lambda: map(
            escape_control_characters,
            [*problems.set_aside, *(problems or ["All notes are sound."])],
        ),
    )
    return 1 if problems else 0


def _print_note(run: Invocation, note: Note | None) -> None:
    """Print `note`. None prints `null` as JSON, and nothing as text."""

    run.print_result(
        lambda: note and note.to_json(), lambda: format_notes(run, [note]) if note else []
    )


def print_notes(run: Invocation, notes: Sequence[Note], verb: str) -> None:
    """Print `notes` in full as JSON; as text, only `verb` and their count."""
    run.print_result(
        lambda: [note.to_json() for note in notes],
        lambda: [f"{verb} {format_count(len(notes), 'note')}."],
    )
