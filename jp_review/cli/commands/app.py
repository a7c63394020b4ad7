"""The commands that start the app."""

import os
import re
import sys
from collections.abc import Sequence
lazy import tempfile
lazy from pathlib import Path

import click

from jp_review.cli.invocation import Invocation, create_command
from jp_review.cli.options import build_conversation_argument
from jp_review.core.errors import InvalidInputError
from jp_review.core.text import escape_control_characters
lazy from jp_review.anchors.links import parse_link
lazy from jp_review.demo.builder import build_demo, write_demo
lazy from jp_review.services.conversations import resolve_start_target
lazy from jp_review.tui.launch import launch_app


@create_command("open", "", "last", "'table parser'", "runs/", "jp://jp-c17013123456#p7r2x9m")
@build_conversation_argument(required=False)
@click.option(
    "--links", metavar="FILE", help="Work through the links in a file, or - for standard input."
)
def open_app(run: Invocation, conversation: str | None, links: str | None) -> None:
    """Open the app: at a conversation, a link or a path, or on the list."""
    if links is None:
        start_app(run, conversation)
        return
    if conversation is not None:
        raise click.UsageError("Give either CONVERSATION or --links.")
    data, name = run.read_argument(
        links if links == "-" else f"@{links.removeprefix('@')}", "the links"
    )
    if not (urls := re.findall(r"""jp://[^\s"'<>,|)]+""", data.decode(errors="replace"))):
        raise InvalidInputError(f"There is no jp:// link in {name}.")
    if links == "-" and sys.stdout.isatty():
        # The pipe is used up, and the keys come from the terminal.
        os.dup2(sys.stdout.fileno(), sys.stdin.fileno())
    start_on_links(run, urls)


def start_on_links(run: Invocation, links: Sequence[object]) -> None:
    """Run the app on a list of the distinct `links`. Raise if there is none, or no terminal."""

    parsed_links = [parse_link(text) for text in dict.fromkeys(map(str, links))]
    if not parsed_links:
        raise InvalidInputError("There are no links to open.")
    _require_terminal(run)
    run.end_progress()

    launch_app(run.project, links=parsed_links)


@create_command("demo", "demo", "demo demo/")
@click.argument("output_directory", metavar="[FOLDER]", required=False, type=click.Path())
def demo(run: Invocation, output_directory: str | None) -> None:
    """Try the app on a scratch project; or make one in a new FOLDER."""
    if output_directory is not None:
        write_demo(output_directory)
        done = f"The demo is in {escape_control_characters(output_directory)}."
        run.print_result(lambda: {"path": output_directory}, lambda: [done])
        return
    _require_terminal(run)

    with tempfile.TemporaryDirectory(prefix="jp-review-demo-") as output_directory:
        launch_app(build_demo(Path(output_directory)), is_demo=True)


def start_app(run: Invocation, conversation: str | None) -> None:
    """Run the app on `conversation` (a name or link), or on the list for None."""

    project, source = resolve_start_target(run.project, None if run.is_plugin else conversation)
    _require_terminal(run)

    link = conversation if conversation and conversation.startswith("jp://") else None
    launch_app(project, source, link)


def _require_terminal(run: Invocation) -> None:
    if run.is_plugin:
        raise InvalidInputError(
            "The app needs the terminal, which JP does not give to a plugin.",
            "Start it directly: `jp-review`, or `jp-review CONVERSATION`.",
        )
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InvalidInputError(
            "The app needs a terminal.", "For scripts, see the commands in `jp-review --help`."
        )
