"""The commands for tags."""

import click

from jp_review.cli import options
from jp_review.cli.commands.judge import suggest
from jp_review.cli.commands.notes import print_notes
from jp_review.cli.formatting import format_table
from jp_review.cli.invocation import Invocation, add_shared_options, create_command
from jp_review.core.text import format_count, format_single_line

_note_arguments = click.argument("names", nargs=-1, metavar="CONVERSATION ID…")


@create_command("add", "tag add overclaim last h4w8c2d p7r2x9m")
@click.argument("name")
@_note_arguments
@options.project_option
@click.option("--author", metavar="NAME", help="Who tags them. The notes keep their authors.")
def add(
    run: Invocation, name: str, names: tuple[str, ...], project: bool, author: str | None
) -> None:
    """Give notes a tag."""
    conversation, note_ids = _split_arguments(names, project)
    print_notes(
        run, run.find_note_owner(conversation).tag(name, *note_ids, author=author), "Tagged"
    )


@create_command("rm", "tag rm overclaim last h4w8c2d")
@click.argument("name")
@_note_arguments
@options.project_option
def rm(run: Invocation, name: str, names: tuple[str, ...], project: bool) -> None:
    """Take a tag off notes. One that then says nothing is removed."""
    conversation, note_ids = _split_arguments(names, project)
    print_notes(run, run.find_note_owner(conversation).untag(name, *note_ids), "Untagged")


def _split_arguments(names: tuple[str, ...], project: bool) -> tuple[str | None, tuple[str, ...]]:
    """Return (conversation, note IDs). The conversation is None if `project` is set."""
    if len(names) < (1 if project else 2):
        raise click.UsageError("Give CONVERSATION (or --project), and the IDs of its notes.")
    return (None, names) if project else (names[0], names[1:])


@create_command("rename", "tag rename overclaim unsupported-claim")
@click.argument("old")
@click.argument("new")
def rename(run: Invocation, old: str, new: str) -> None:
    """Rename a tag everywhere, merging it into NEW if that exists. Safe to repeat."""
    count = run.workspace.rename_tag(old, new)
    done = (
        f"Changed {format_count(count, 'note')}."
        if count
        else f"No note has the tag {format_single_line(old)}."
    )
    run.print_result(lambda: {"old": old, "new": new, "notes": count}, lambda: [done])


@create_command("list", "tag list")
@options.filter_option
def list_tags(run: Invocation, terms: str) -> None:
    """List the tags, with their numbers of notes and conversations."""
    rows = run.workspace.tags(terms)
    header = "Tag", "Notes", "Conversations"
    run.print_result(
        lambda: [row._asdict() for row in rows], lambda: format_table(run, header, rows)
    )


@click.group(commands=[add, rm, rename, list_tags, suggest])
@add_shared_options
def tag() -> None:
    """Add, remove, rename, list and suggest tags."""
