"""The commands for forks and for git."""

import click

from jp_review.cli.invocation import Invocation, create_command
from jp_review.cli.options import build_conversation_argument
from jp_review.core.text import format_count
lazy from jp_review.services.sharing import merge_files
lazy from jp_review.services.types import TransferResult


@create_command("fork", "fork last", "fork last --first 2 --title 'Before the rewrite'")
@build_conversation_argument()
@click.option("--first", type=click.IntRange(0), metavar="N", help="Keep the first N turns.")
@click.option("--last", type=click.IntRange(0), metavar="N", help="Keep the last N turns.")
@click.option("--title", metavar="TEXT", help="The fork's title.")
def fork(
    run: Invocation, conversation: str, first: int | None, last: int | None, title: str | None
) -> None:
    """Copy a conversation, with the notes that still resolve."""
    _print_result(
        run, run.workspace.conversation(conversation).fork(first=first, last=last, title=title)
    )


@create_command("carry", "carry jp-c17013123456 last", "carry --from train.jsonl")
@click.argument("origin", metavar="[FROM", required=False)
@click.argument("destination", metavar="[TO]]", required=False)
def carry(run: Invocation, origin: str | None, destination: str | None) -> None:
    """Bring the notes that resolve to a JP fork, or to an edited row.

    Notes are copied into a fork, and moved off a run that is no longer in its file. TO is then the
    row that replaced it, by default. With --from and no FROM, this covers every changed row.
    """
    workspace = run.workspace
    if origin is not None:
        source = workspace.conversation(origin)
        _print_result(
            run, source.carry(workspace.conversation(destination) if destination else None)
        )
    elif not run.from_paths:
        raise click.UsageError("Give FROM, or the files with --from.")
    else:
        results = workspace.carry()
        lines = list(map(_summarize_result, results)) or ["No changed row has notes."]
        run.print_result(lambda: [result._asdict() for result in results], lambda: lines)
        for result in results:
            _warn_of_untransferred_notes(run, result)


def _summarize_result(result: TransferResult) -> str:
    return (
        f"{result.id}: {format_count(len(result.carried), 'note')} carried, {len(result.left)} "
        "left."
    )


def _print_result(run: Invocation, result: TransferResult) -> None:
    """Print the counts of `result`, and a warning for each note that was not transferred."""
    run.print_result(result._asdict, lambda: [_summarize_result(result)])
    _warn_of_untransferred_notes(run, result)


def _warn_of_untransferred_notes(run: Invocation, result: TransferResult) -> None:
    for note_id, reason in result.left.items():
        run.print_warning(f"Note {note_id} was left: {reason}.")


@create_command("git-setup", "git-setup")
def git_setup(run: Invocation) -> None:
    """Make git merge annotation files by ID. Run it once in each clone."""
    changed = run.workspace.git_setup()
    lines = [f"Set {item}" for item in changed] or ["Already set up."]
    lines += ["Commit .jp/.gitattributes."] if any("attributes" in item for item in changed) else []
    run.print_result(lambda: {"changed": changed}, lambda: lines)


@create_command("git-merge", "git-merge %O %A %B", hidden=True)
@click.argument("paths", nargs=3, type=click.Path(exists=True))
def git_merge(run: Invocation, paths: tuple[str, str, str]) -> None:
    """The merge driver that `git-setup` installs."""

    merge_files(*paths)
