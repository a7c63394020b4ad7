"""The state of one command: its project, and its input and output."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache, update_wrapper
from typing import Any, TextIO
lazy import logging

import click

from jp_review.core.errors import InvalidInputError, StorageError
from jp_review.core.text import escape_control_characters, escape_json_control_characters
lazy from jp_review.api.notes import Annotatable
lazy from jp_review.api.workspace import Workspace
lazy from jp_review.cli.progress import ProgressLine
lazy from jp_review.core import exact_json, files
lazy from jp_review.project import Project


class Invocation:
    def __init__(self, directory: str = ".", *, is_plugin: bool = False) -> None:
        self.directory = directory
        self.is_plugin = is_plugin
        self.format = "text"
        self.from_paths: tuple[str, ...] = ()
        self.agents: tuple[str, ...] = ()
        self.columns = ""
        self.all_projects = False
        self._printed_warnings: set[str] = set()
        self._progress: ProgressLine | None = None

    @cached_property
    def project(self) -> Project:

        return Project.from_directory(
            self.directory,
            from_paths=self.from_paths,
            agents=self.agents,
            columns=self.columns,
            all_projects=self.all_projects,
        )

    @cached_property
    def workspace(self) -> Workspace:
        """The workspace. First use sets up the progress line and the printing of warnings."""

        class Warnings(logging.Handler):
            def emit(_, record: logging.LogRecord) -> None:  # noqa: N805
                self.print_warning(record.getMessage())

        logger, handler = logging.getLogger("jp_review"), Warnings()
        logger.addHandler(handler)
        click.get_current_context().call_on_close(lambda: logger.removeHandler(handler))
        self._progress = ProgressLine()
        return Workspace(self.project, progress=self._progress.update_progress)

    def find_note_owner(self, conversation: str | None) -> Annotatable:
        """Return the conversation with this name, or for None the project."""
        workspace = self.workspace
        return workspace.project if conversation is None else workspace.conversation(conversation)

    def read_argument(self, value: str, description: str) -> tuple[bytes, str]:
        """Return the bytes of inline text, `@file` or `-` (standard input), and their name."""

        if value == "-" and self.is_plugin:
            raise InvalidInputError("Through `jp review` there is no standard input; use @FILE.")
        if value == "-":
            return sys.stdin.buffer.read(), "standard input"
        if not value.startswith("@"):
            return os.fsencode(value), description
        return files.read_input_file(value[1:], description), value[1:]

    def read_json(self, value: str, description: str) -> Any:
        """Parse `value` as JSON: inline text, `@file`, or `-` for standard input."""

        if value.endswith(".json") and not value.startswith("@"):
            raise InvalidInputError(
                f"{description} takes JSON itself.", f"For a file, write @{value}."
            )
        return exact_json.parse_document(*self.read_argument(value, description))

    def print_result(
        self, as_json: Callable[[], object], as_text: Callable[[], Iterable[str]]
    ) -> None:
        """Print the result in the chosen format. `as_text` must escape control characters."""

        if self.format == "json":
            lines: Iterable[str] = [
                escape_json_control_characters(exact_json.format_for_display(as_json()))
            ]
        else:
            lines = as_text()
        for number, line in enumerate(lines):
            if number == 0:
                self.end_progress()
            sys.stdout.write(line + "\n")

    def paint_text(self, text: str, colour: str, *, err: bool = False) -> str:
        """Return `text` with control characters escaped, in `colour` if the stream has that."""
        text = escape_control_characters(text)
        if not colour or not _supports_colour(sys.stderr if err else sys.stdout):
            return text
        is_weight = colour in ("bold", "dim")
        return click.style(
            text,
            fg=None if is_weight else colour,
            bold=colour == "bold" or None,
            dim=colour == "dim" or None,
        )

    def print_warning(self, message: str) -> None:
        """Print `message` to stderr, once per run. `workspace` must have been accessed."""
        assert self._progress is not None, "only work on a workspace warns"
        if message in self._printed_warnings:
            return
        self._printed_warnings.add(message)
        self._progress.print_line(
            f"{self.paint_text('note:', 'yellow', err=True)} {escape_control_characters(message)}"
        )

    def end_progress(self) -> None:
        if self._progress is not None:
            self._progress.stop_display()


@lru_cache(maxsize=2)
def _supports_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR")


def add_shared_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add the options that can go before or after a command's name."""

    def store_value(context: click.Context, parameter: click.Parameter, value: object) -> None:
        run, name = context.ensure_object(Invocation), parameter.name or ""
        if value is not None:
            setattr(run, name, getattr(run, name) + value if parameter.multiple else value)

    shared: dict[str, Any] = {"expose_value": False, "callback": store_value}
    output = click.Choice(["text", "json"])
    click.option("-F", "--format", type=output, help="Output format.", **shared)(command)
    path_type = click.Path()
    only = "Only this agent's conversations. Repeatable."
    click.option("--agent", "agents", multiple=True, metavar="NAME", help=only, **shared)(command)
    fields = "The columns of a table, as in role=sender."
    click.option("--columns", metavar="FIELD=NAME,…", help=fields, **shared)(command)
    every = "The conversations of all your projects."
    click.option("--all-projects", is_flag=True, default=None, help=every, **shared)(command)
    instead = "The conversations in this file or folder. Repeatable."
    click.option(
        "--from",
        "from_paths",
        type=path_type,
        multiple=True,
        metavar="PATH",
        help=instead,
        **shared,
    )(command)
    where = "Work in the project that DIR is in."
    click.option(
        "-w", "--workspace", "directory", type=path_type, metavar="DIR", help=where, **shared
    )(command)
    return command


def create_command(
    name: str, *examples: str, hidden: bool = False
) -> Callable[[Callable[..., Any]], click.Command]:
    """Return a decorator for a command with the shared options and an `Invocation` argument."""

    def decorate_function(function: Callable[..., Any]) -> click.Command:
        def call_command(**values: Any) -> Any:
            _reject_invalid_text(values.values())
            try:
                code = function(click.get_current_context().ensure_object(Invocation), **values)
                sys.stdout.flush()
            except BrokenPipeError:
                # The reading process, such as `head`, has exited.
                return 0
            except OSError as cause:
                raise StorageError(f"Could not finish: {cause}.") from cause
            return code

        epilog = "\b\nExamples:\n" + "\n".join(f"  jp-review {example}" for example in examples)
        wrapped = update_wrapper(call_command, function)
        parameters = function.__dict__.get("__click_params__", [])
        wrapped.__dict__["__click_params__"] = []
        add_shared_options(wrapped).__dict__["__click_params__"].extend(parameters)
        return click.command(name, epilog=epilog, hidden=hidden)(wrapped)

    return decorate_function


def _reject_invalid_text(values: Iterable[object]) -> None:
    """Raise if a string in `values`, or in a nested tuple, has bytes that were not UTF-8."""
    for value in values:
        if isinstance(value, tuple):
            _reject_invalid_text(value)
        elif isinstance(value, str) and any("\udc80" <= c <= "\udcff" for c in value):
            raise InvalidInputError(f"The argument “{value}” is not UTF-8 text.")
