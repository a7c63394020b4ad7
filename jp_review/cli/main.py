"""The `jp-review` program."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from jp_review import startup
from jp_review.cli.commands import (
    app,
    compare,
    conversations,
    forks_and_git,
    notes,
    reports,
    schemas,
    summary,
    tags,
)
from jp_review.cli.commands.judge import judge
from jp_review.cli.commands.skill import skill
from jp_review.cli.invocation import Invocation, add_shared_options
from jp_review.core.errors import ReviewError
from jp_review.core.text import escape_control_characters
from jp_review.version import __version__
lazy from jp_review.cli.plugin import serve_plugin_request

_SECTIONS = {
    "Review": (app.open_app, app.demo),
    "Read": (conversations.conversations, summary.summary, conversations.show, conversations.grep),
    "Annotate": (notes.add, notes.edit, notes.rm, notes.restore, notes.list_notes, notes.check),
    "Analyse": (judge, reports.query, reports.stats, compare.compare, reports.export),
    "Organise": (
        tags.tag,
        schemas.schema,
        notes.share,
        forks_and_git.fork,
        forks_and_git.carry,
        forks_and_git.git_setup,
        skill,
    ),
}


class _Program(click.Group):
    """Anything that is not a command names a conversation to open."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Resolve a non-command as `open`'s argument, unless a positional one follows it."""
        if args[0] not in self.commands and len(args) > 1 and not args[1].startswith("-"):
            return super().resolve_command(ctx, args)
        return super().resolve_command(ctx, args if args[0] in self.commands else ["open", *args])

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                rows = [(f"{c.name:<13}", c.get_short_help_str(63)) for c in commands]
                formatter.write_dl(rows)


@click.group(
    cls=_Program,
    name="jp-review",
    commands=[
        *(command for group in _SECTIONS.values() for command in group),
        forks_and_git.git_merge,
    ],
    invoke_without_command=True,
    subcommand_metavar="[COMMAND | CONVERSATION | LINK | PATH]",
    context_settings={"help_option_names": ["-h", "--help"], "terminal_width": 80},
)
@add_shared_options
@click.version_option(__version__, prog_name="jp-review")
@click.pass_context
def program(context: click.Context, /, **_: Any) -> None:
    """Review and annotate the transcripts of LLM agents.

    Without a command, this opens the app: on the project's JP, Claude Code and Codex
    conversations, or on those in PATH. CONVERSATION is an ID or the start of one, `last`, a
    unique part of a title, or the path of a file with one conversation.
    """
    if context.invoked_subcommand is None:
        app.start_app(context.ensure_object(Invocation), None)


def execute_arguments(arguments: Sequence[str], invocation: Invocation) -> int:
    """Run a command line, and return its exit code."""
    try:
        code = program.main(arguments, "jp-review", standalone_mode=False, obj=invocation)
    except click.ClickException as error:
        message = io.StringIO()
        error.show(message)
        click.echo(escape_control_characters(message.getvalue()), err=True, nl=False)
        return error.exit_code
    except ReviewError as error:
        invocation.end_progress()
        click.echo(
            f"{invocation.paint_text('error:', 'red', err=True)} "
            f"{escape_control_characters(str(error))}",
            err=True,
        )
        return 1
    except click.Abort:
        return 130
    finally:
        invocation.end_progress()
    return code if isinstance(code, int) else 0


def run() -> None:
    """Run the command line and exit the process, or serve a plugin request piped to stdin."""
    startup.suppress_garbage_collection()
    startup.enable_lazy_imports()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    arguments = sys.argv[1:]
    is_piped = not arguments and not sys.stdin.isatty()
    if (
        is_piped
        and "_JP_REVIEW_COMPLETE" not in os.environ
        and serve_plugin_request(execute_arguments, program)
    ):
        return
    startup.exit_without_cleanup(execute_arguments(arguments, Invocation()))
