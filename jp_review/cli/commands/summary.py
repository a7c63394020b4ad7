"""The command that summarizes a conversation."""

from collections.abc import Iterator

import click

from jp_review.cli.invocation import Invocation, create_command
from jp_review.cli.options import build_conversation_argument
from jp_review.core.text import format_single_line
lazy from jp_review.reports.summary.lines import LABEL_WIDTH, list_sections

_COLOURS = {"added": "green", "removed": "red", "warning": "yellow", "muted": "dim", "faint": "dim"}


@create_command("summary", "summary last", "summary last --json | jq '.checks[]'")
@build_conversation_argument()
@click.option("--json", "as_json", is_flag=True, help="The same as -F json, which has the links.")
def summary(run: Invocation, conversation: str, as_json: bool) -> None:
    """Print a run's request, outcome, changes, checks and cost.

    Its subagents are included. The cost is an estimate at list prices.
    """
    result = run.workspace.conversation(conversation).summary()

    def format_text() -> Iterator[str]:
        yield run.paint_text(f"{format_single_line(result.title)} · {result.id}", "bold")
        for title, lines in list_sections(result).items():
            yield from ("", run.paint_text(title, "bold")) if title else ("",)
            for line in lines:
                label = run.paint_text(line.label.ljust(LABEL_WIDTH) if line.label else "", "dim")
                suffix = (run.paint_text(t, _COLOURS.get(role, "")) for t, role in line.suffix)
                yield f"{'  ' if title else ''}{label}{line.text}{''.join(suffix)}"

    if as_json:
        run.format = "json"
    run.print_result(result.to_json, format_text)
