"""The commands that call a model: `judge` and `tag suggest`. Also prints the scores of judges."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any

import click

from jp_review.cli import options
from jp_review.cli.invocation import Invocation, create_command
from jp_review.core.errors import InvalidInputError
from jp_review.core.text import escape_control_characters, format_count, format_single_line
lazy from jp_review.cli.progress import ProgressLine
lazy from jp_review.notes.filters import Filter
lazy from jp_review.notes.tags import parse_tag_name
lazy from jp_review.services.judge_runs import JudgeReport, JudgeRun
lazy from jp_review.services.tag_suggestions import TagSuggestion

_MAX_LISTED_NOTES = 3
_CLIENT_OPTIONS = (
    click.option("--model", metavar="PROVIDER:NAME", help="Of openai, anthropic or google."),
    click.option("--base-url", metavar="URL", help="The model's server, such as Ollama's."),
    click.option("--command", metavar="PROGRAM", help="A program to run, in place of a model."),
    click.option("--concurrency", type=int, metavar="N", help="Requests at once.  [default: 8]"),
    click.option("--timeout", type=float, metavar="SECONDS", help="Per request.  [default: 300]"),
    click.option("--context-tokens", type=int, metavar="N", help="The context window's size."),
    click.option("--max-cost", type=float, metavar="USD", help="Stop before exceeding this."),
    click.option("--dry-run", is_flag=True, help="Only show one prompt and the estimate."),
    click.option("--yes", is_flag=True, help="Send without asking."),
)


def _add_client_options[Command: Callable[..., Any]](command: Command) -> Command:
    for option in reversed(_CLIENT_OPTIONS):
        option(command)
    return command


def _omit_unset(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _is_interactive(run: Invocation) -> bool:
    return sys.stdin.isatty() and not run.is_plugin


def _confirm_sending(run: Invocation, summary: str, is_confirmed: bool) -> None:
    """Print `summary`, and raise unless `is_confirmed` or the user agrees."""
    run.end_progress()
    click.echo(escape_control_characters(summary), err=True)
    if not (is_confirmed or _is_interactive(run)):
        raise InvalidInputError("Nothing was sent.", "Without a terminal, confirm with --yes.")
    if not (is_confirmed or click.confirm("Send?", err=True)):
        raise InvalidInputError("Nothing was sent.")


@contextmanager
def _show_progress() -> Iterator[Callable[[int, int], None]]:
    """Yield the callback of a new progress line: the confirmation has ended the command's own."""
    line = ProgressLine()
    try:
        yield line.update_progress
    finally:
        line.stop_display()


def _print_dry_run(run: Invocation, plan: Any, as_json: Callable[[], object]) -> None:
    """Print the prompt and summary of `plan`, or `as_json()` if the output is JSON."""

    def format_text() -> Iterator[str]:
        return map(escape_control_characters, (plan.format_prompt(), "", plan.format_summary()))

    run.print_result(as_json, format_text)


@create_command(
    "judge",
    "judge --model anthropic:claude-haiku-4-5 --instructions @rubric.md --dry-run",
    "judge --model ollama:qwen3 --base-url http://localhost:11434/v1 --sample 50",
    "judge --command 'python3 judge.py' --filter split:dev --yes",
)
@click.option("--schema", metavar="SCHEMA", help="The rubric.  [default: eval.quality]")
@click.option("--instructions", default="", metavar="TEXT|@FILE", help="Added to the rubric.")
@click.option("--include", multiple=True, metavar="PATH", help="Show this label or attribute too.")
@click.option("--examples", type=int, metavar="N", help="Show N of my labelled dev cases.")
@options.filter_option
@click.option("--sample", type=int, metavar="N", help="Only N of the conversations.")
@click.option("--seed", type=int, metavar="S", help="Chooses the sample.  [default: 0]")
@_add_client_options
def judge(
    run: Invocation, instructions: str, terms: str, dry_run: bool, yes: bool, **arguments: Any
) -> int:
    """Have a model or a program judge conversations, with verified quotes.

    Exits 1 if any is not judged. The same command resumes.
    """
    data, name = run.read_argument(instructions, "the instructions")
    try:
        instructions = data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InvalidInputError(f"{name} is not UTF-8 text.") from None
    plan = run.workspace.judge.plan_run(terms, instructions=instructions, **_omit_unset(arguments))
    if dry_run:
        _print_dry_run(run, plan, plan.to_json)
        return 0
    if plan.cases:
        _confirm_sending(run, plan.format_summary(with_estimate=not yes), yes)
    with _show_progress() as progress:
        judge_run = JudgeRun(plan, progress)
        with suppress(KeyboardInterrupt):
            judge_run.execute_plan()
    for warning in judge_run.warnings:
        run.print_warning(warning)
    report = judge_run.report
    run.print_result(lambda: report, lambda: map(escape_control_characters, _format_report(report)))
    return (
        130 if judge_run.cancel_event.is_set() else int(bool(report.not_judged or report.remaining))
    )


def _format_report(report: JudgeReport) -> Iterator[str]:
    for failure in report.not_judged:
        yield f"Not judged: {failure.conversation}: {format_single_line(failure.cause, 600)}"
    if report.stop_reason:
        yield f"Stopped: {report.stop_reason}\nThe verdicts so far are saved, and a rerun resumes."
    yield report.format_summary()


def add_validation_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `stats` the options --reference and --positive, with which it scores judges instead."""

    @click.option("--reference", metavar="AUTHOR", help="Score the others against this author.")
    @click.option("--positive", metavar="VALUE", help="With --reference, the verdict to detect.")
    @wraps(command)
    def call_command(
        run: Invocation, reference: str | None, positive: str | None, **values: Any
    ) -> None:
        if reference is not None:
            only = {key: values.pop(key) for key in Filter.__struct_fields__}
            for name in _omit_unset(values):
                raise click.UsageError(f"Give --reference or --{name.replace('_', '-')}, not both.")
            _print_scores(run, options.parse_filter(**only), reference, positive)
        elif positive is not None:
            raise click.UsageError("--positive needs --reference.")
        else:
            command(run, **values)

    return call_command


def _print_scores(run: Invocation, only: Filter, reference: str, positive: str | None) -> None:
    """Compute and print the scores of the judges against the author `reference`."""
    scores = run.workspace.judge.compute_scores(only, reference=reference, positive=positive)

    def format_text() -> Iterator[str]:
        for number, score in enumerate(scores):
            yield "\n" * bool(number) + run.paint_text(score.format_heading(), "bold")
            yield from (f"  {name:<23}{text}" for name, text in score.list_figures())
            yield from (f"  {run.paint_text(text, 'yellow')}" for text in score.validation.warnings)

    run.print_result(lambda: scores, format_text)


@create_command("suggest", "tag suggest --model anthropic:claude-haiku-4-5")
@options.filter_option
@_add_client_options
def suggest(run: Invocation, terms: str, dry_run: bool, yes: bool, **arguments: Any) -> None:
    """Have a model group my untagged notes into failure modes.

    Nothing is saved until you accept, rename or drop each group. Without a terminal, or with
    -F json, the groups are only listed.
    """
    plan = run.workspace.judge.plan_tags(terms, **_omit_unset(arguments))
    if dry_run:
        _print_dry_run(
            run, plan, lambda: {"summary": plan.format_summary(), "prompt": plan.format_prompt()}
        )
        return
    _confirm_sending(run, plan.format_summary(), yes)
    with _show_progress():
        suggestions = run.workspace.judge.suggest_tags(plan)
    if run.format == "json" or not _is_interactive(run):
        run.print_result(
            lambda: [suggestion.to_json() for suggestion in suggestions],
            lambda: [*(_format_suggestion(run, s) for s in suggestions), "Nothing was saved."],
        )
        return
    accepted = list(filter(None, (_review_suggestion(run, s) for s in suggestions)))
    click.echo(f"Tagged {format_count(run.workspace.judge.accept_tags(accepted), 'note')}.")


def _format_suggestion(run: Invocation, suggestion: TagSuggestion) -> str:
    notes = suggestion.notes
    heading = run.paint_text(f"#{suggestion.name} · {format_count(len(notes), 'note')}", "bold")
    lines = [heading, format_single_line(suggestion.description, 300)]
    lines += (
        f"  {format_single_line(note.display_text.summary, 76)}"
        for note in notes[:_MAX_LISTED_NOTES]
    )
    return "\n".join([*lines, ""])


def _review_suggestion(run: Invocation, suggestion: TagSuggestion) -> TagSuggestion | None:
    """Return `suggestion` as the user accepts or renames it, or None if it is dropped."""

    def parse_name(text: str) -> str:
        try:
            return parse_tag_name(text)
        except InvalidInputError as cause:
            raise click.UsageError(cause.message) from None

    click.echo(f"\n{_format_suggestion(run, suggestion)}", nl=False)
    action = click.prompt("Accept, rename or drop", type=click.Choice(["a", "r", "d"]))
    if action == "r":
        return suggestion._replace(name=click.prompt("Name", value_proc=parse_name))
    return suggestion if action == "a" else None
