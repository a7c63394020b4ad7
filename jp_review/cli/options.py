"""Arguments and options that several commands share."""

from collections.abc import Callable
from typing import Any

import click
from click.shell_completion import CompletionItem

from jp_review.cli.invocation import Invocation
from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.core.text import format_single_line
lazy from jp_review.anchors.targets import Target
lazy from jp_review.api.notes import AnyTarget
lazy from jp_review.notes.filters import Filter
lazy from jp_review.services.conversations import list_conversations

_TARGET = (
    click.option("--entry", metavar="ENTRY", help="An event ID, or @N for the nth entry."),
    click.option("--pointer", metavar="P", help="A string field of the entry, such as /message."),
    click.option("--quote", metavar="TEXT", help="Text to search for; the stored text is quoted."),
    click.option("--occurrence", type=int, metavar="N", help="Which hit of --quote, from 1."),
    click.option("--range", metavar="A..B", help="Two entries, or two instants."),
    click.option("--turn", metavar="A[..B]", help="A turn, or a range of turns."),
    click.option("--message", type=int, metavar="N", help="A message of the source row, from 1."),
)
filter_option = click.option(
    "--filter",
    "terms",
    multiple=True,
    metavar="TERMS",
    callback=lambda _, __, values: " ".join(values),
    help="Only what matches, as in 'failed: since:7d reward<1'.",
)
_FILTER = (
    filter_option,
    click.option("--schema", metavar="SCHEMA", help="Only this schema, in any version."),
    click.option("--author", metavar="NAME", help="Only this author's notes."),
    click.option(
        "--where", multiple=True, metavar="FIELD=VALUE", help="Only data with this value."
    ),
    click.option("--tag", metavar="NAME", help="Only notes with this tag; or `none`."),
    click.option("--history", is_flag=True, help="Every version of every note, newest first."),
    click.option("--detached", is_flag=True, help="Only notes whose text is no longer found."),
    click.option("--set-aside", is_flag=True, help="Only my notes that this checkout lacks."),
)
_REDACTION = (
    click.option(
        "--redact",
        "patterns",
        multiple=True,
        metavar="PATTERN",
        help="Also redact this regular expression.",
    ),
    click.option("--no-redact", is_flag=True, help="Write exact text, secrets included."),
    click.option("--keep-removed", is_flag=True, help="Include text that is no longer in its log."),
)

project_option = click.option(
    "--project", is_flag=True, help="The project, in place of CONVERSATION."
)


def add_target_options[Command: Callable[..., Any]](command: Command) -> Command:
    for option in reversed(_TARGET):
        option(command)
    return command


def add_filter_options[Command: Callable[..., Any]](command: Command) -> Command:
    for option in reversed(_FILTER):
        option(command)
    return command


def add_redaction_options[Command: Callable[..., Any]](command: Command) -> Command:
    for option in reversed(_REDACTION):
        option(command)
    return command


def parse_redact_options(patterns: tuple[str, ...], no_redact: bool) -> bool | tuple[str, ...]:
    """Return the library's `redact` argument for the values of --redact and --no-redact."""
    if patterns and no_redact:
        raise click.UsageError("Give --redact or --no-redact, not both.")
    return patterns or not no_redact


def build_conversation_argument[Command: Callable[..., Any]](
    name: str = "conversation", *, required: bool = True
) -> Callable[[Command], Command]:
    return click.argument(name, required=required, shell_complete=complete_conversations)


def complete_conversations(
    context: click.Context, _: click.Parameter, prefix: str
) -> list[CompletionItem]:
    """Return shell completions for the IDs that start with `prefix`; none on an error."""
    try:
        listed = list_conversations(context.ensure_object(Invocation).project).value
    except ReviewError:
        return []
    matches = (info for info, _ in listed if info.id.startswith(prefix))
    return [CompletionItem(info.id, help=format_single_line(info.title)) for info in matches]


def parse_target(conversation: str | None, options: dict[str, Any]) -> AnyTarget:
    """Return the target that `options` give, or `conversation` if that is a link."""

    given = {key: value for key, value in options.items() if value is not None}
    link = conversation if conversation and conversation.startswith("jp://") else None
    if given and link and "#" in link.rstrip("#"):
        raise InvalidInputError("The link already names a target: leave out the target options.")
    return Target(**given) if given else link


def parse_filter(where: tuple[str, ...], **options: Any) -> Filter:
    """Build a `Filter` from the FIELD=VALUE strings of `where` and the other `options`."""

    if bad := [condition for condition in where if "=" not in condition]:
        raise click.UsageError(f"--where takes FIELD=VALUE, not “{bad[0]}”.")
    return Filter(where=dict(condition.split("=", 1) for condition in where), **options)


def validate_note_owner(conversation: str | None, project: bool, *, optional: bool = False) -> None:
    """Raise unless exactly one of `conversation` and `project` is given; or none, if `optional`."""
    given_count = (conversation is not None) + project
    if given_count > 1 or not (given_count or optional):
        raise click.UsageError("Give either CONVERSATION or --project.")


def split_owner_and_id(
    arguments: tuple[str, ...], project: bool, needs_id: bool = True
) -> tuple[str | None, str]:
    """Return CONVERSATION, which is None with --project, and the note's ID."""
    if len(arguments) != (not project) + needs_id:
        expected = "CONVERSATION (or --project)" + (" and the note's ID" if needs_id else " alone")
        raise click.UsageError(f"Give {expected}.")
    return None if project else arguments[0], arguments[-1] if needs_id else ""
