"""The commands that answer questions about many notes."""

import sys
from collections.abc import Iterator
from typing import Any

import click
lazy from msgspec.structs import asdict

from jp_review.cli import options
from jp_review.cli.commands.app import start_on_links
from jp_review.cli.commands.compare import format_metric_groups, metric_option, pair_by_option
from jp_review.cli.commands.judge import add_validation_options
from jp_review.cli.formatting import format_table
from jp_review.cli.invocation import Invocation, create_command
from jp_review.core.errors import InvalidInputError
from jp_review.core.text import format_count, format_single_line
lazy from jp_review.core.exact_json import to_text
lazy from jp_review.notes.filters import Filter
lazy from jp_review.reports.stats.agreement import Agreement, Reliability
lazy from jp_review.reports.stats.counts import NOTE_GROUPINGS, Group, SchemaStats, list_sections

_BAR_WIDTH = 24
_GROUPINGS_WITHOUT_METRIC = ("tool", "author", "conversation")


@create_command(
    "query",
    "query 'SELECT tool, count(*) FROM ann_review_note GROUP BY ALL'",
    "query 'SHOW TABLES'",
    "query @report.sql -F json",
)
@click.argument("sql", metavar="SQL|@FILE")
@click.option("--open", "opens", is_flag=True, help="Work through its `link` column in the app.")
@options.filter_option
def query(run: Invocation, sql: str, opens: bool, terms: str) -> None:
    """Run SQL over conversations, events and annotations."""

    statement = run.read_argument(sql, "the query")[0].decode("utf-8-sig", "replace")
    result = run.workspace.query(statement, terms)
    if opens:
        if "link" not in result.columns:
            raise InvalidInputError("--open needs a column called link.")
        start_on_links(run, [row["link"] for row in result.to_json() if row["link"]])
        return

    def format_text() -> Iterator[str]:
        rows = [
            [to_text(v) if isinstance(v, dict | list | bool) else v for v in row]
            for row in map(dict.values, result.to_json())
        ]
        return format_table(run, result.columns, rows)

    run.print_result(result.to_json, format_text)


@create_command(
    "stats",
    "stats",
    "stats --schema review-note --by tool",
    "stats --from runs --metric reward --by run",
)
@options.add_filter_options
@metric_option
@click.option(
    "--by", metavar="LABEL", help="Group by a label, or tool, model, agent, conversation or author."
)
@pair_by_option
@add_validation_options
def stats(
    run: Invocation, metric: str | None, by: str | None, pair_by: str | None, **only: Any
) -> None:
    """Summarise a metric, count verdicts, and compare authors."""
    note_filter, is_json = options.parse_filter(**only), run.format == "json"
    selects_notes = note_filter != Filter(terms=note_filter.terms)
    names_metric = metric is not None or pair_by is not None
    # JSON has either the groups of the metric or the schemas, and the latter for NOTE_GROUPINGS.
    shows_default_metric = not selects_notes and (
        by not in (None, *NOTE_GROUPINGS) if is_json else by not in _GROUPINGS_WITHOUT_METRIC
    )
    groups = (
        run.workspace.summarize_metric(metric, note_filter, by=by, pair_by=pair_by)
        if names_metric or shows_default_metric
        else []
    )
    is_metric_only = names_metric or (is_json and bool(groups))
    schema_stats = [] if is_metric_only else run.workspace.stats(note_filter, by=by)

    def format_text() -> Iterator[str]:
        sections = [format_metric_groups(run, groups)] if groups else []
        sections += (_format_schema(run, schema, by) for schema in schema_stats)
        for index, section in enumerate(sections):
            yield from ([""] if index else [])
            yield from section
        if not sections:
            yield "No conversation has the metric." if names_metric else "No notes."

    run.print_result(lambda: groups if is_metric_only else schema_stats, format_text)


def _format_schema(run: Invocation, schema: SchemaStats, by: str | None) -> Iterator[str]:
    heading = f"{format_single_line(schema.schema)} · {format_count(schema.notes, 'note')}"
    yield run.paint_text(heading, "bold")
    for group in schema.groups:
        if by is not None:
            name = format_single_line(group.name or f"(no {by})")
            yield f"\n  {name} · {format_count(group.notes, 'note')}"
        indent = "    " if by else "  "
        for figures, subheading, _ in list_sections(group):
            if subheading:
                yield indent + subheading
            yield from _format_group(run, figures, indent + "  " * bool(subheading))
    for agreement in schema.agreement:
        yield from _format_agreement(run, agreement)
    yield from (line for whole in schema.reliability for line in _format_reliability(whole))


def _format_group(run: Invocation, group: Group, indent: str) -> Iterator[str]:

    for field, counts in group.counts.items():
        total, width = (
            group.answered[field],
            max(len(format_single_line(value)) for value in counts),
        )
        yield indent + run.paint_text(format_single_line(field), "dim")
        for value, count in counts.items():
            bar = run.paint_text(
                ("█" * round(_BAR_WIDTH * min(1, count / total)) or "▏" * bool(count)).ljust(
                    _BAR_WIDTH
                ),
                "blue",
            )
            low, high = group.intervals[field][value]
            figures = (
                f"{count:>6,} {count / total:>5.0%}  "
                f"{run.paint_text(f'{low:.0%}–{high:.0%}', 'dim')}"
            )
            yield f"{indent}  {format_single_line(value):<{width}}  {bar} {figures}"
    for field, numbers in group.numbers.items():
        figures = " · ".join(f"{name} {value:.4g}" for name, value in asdict(numbers).items())
        yield f"{indent}{run.paint_text(format_single_line(field), 'dim')}  {figures}"


def _format_agreement(run: Invocation, agreement: Agreement) -> Iterator[str]:
    first, second = map(format_single_line, agreement.authors)
    facts = [f"kappa {_format_coefficient(agreement.kappa)}"]
    if agreement.weighted_kappa is not None:
        facts.append(f"weighted kappa {_format_coefficient(agreement.weighted_kappa)}")
    if agreement.unpaired:
        facts.append(_format_unpaired(agreement.unpaired))
    yield (
        f"\n  {first} and {second} agree on {format_single_line(agreement.field)} in "
        f"{agreement.agreement:.0%} of "
        f"{format_count(agreement.pairs, 'place')} · {' · '.join(facts)}"
    )
    rows = [(verdict, *counts.values()) for verdict, counts in agreement.confusion.items()]
    yield from (
        f"    {line}"
        for line in format_table(run, (f"↓ {first}  → {second}", *agreement.confusion), rows)
    )
    for item in agreement.disagreements:
        yield (
            f"    {' ≠ '.join(map(format_single_line, item.verdicts))}  "
            f"{run.paint_text(item.link or '', 'dim')}"
        )


def _format_reliability(reliability: Reliability) -> Iterator[str]:
    """Yield a line on all authors together, unless it would repeat that of the only pair."""
    if len(reliability.authors) > 2 or not reliability.places:
        yield (
            f"\n  All {len(reliability.authors)} authors on "
            f"{format_single_line(reliability.field)}: "
            f"{format_count(reliability.places, 'shared place')} · Krippendorff's alpha "
            f"{_format_coefficient(reliability.alpha)}"
            f" · {_format_unpaired(reliability.unpaired)}"
        )


def _format_coefficient(coefficient: float | None) -> str:
    return "undefined" if coefficient is None else f"{coefficient:.2f}"


def _format_unpaired(count: int) -> str:
    return f"{format_count(count, 'verdict')} found no partner"


@create_command(
    "export",
    "export last --to markdown",
    "export --to rules --private --resolved",
    "export --to html -o review.html",
    "export --from runs --to html --private -o report.html",
    "export --to parquet -o notes.parquet",
    "export --to source --private --filter reward=0 -o failed.jsonl",
)
@options.build_conversation_argument(required=False)
@options.project_option
@options.add_filter_options
@click.option(
    "--to",
    required=True,
    type=click.Choice(
        ["markdown", "rules", "html", "jsonl", "csv", "parquet", "dataset", "source"]
    ),
    help="The format.",
)
@click.option("-o", "--output", metavar="FILE", help="By default, standard output.")
@click.option("--private", is_flag=True, help="Include private conversations and notes.")
@click.option("--resolved", is_flag=True, help="In Markdown and rules, also resolved notes.")
@click.option("--full", is_flag=True, help="In Markdown and HTML, the whole transcript.")
@click.option(
    "--object-arguments", is_flag=True, help="In a dataset, calls' arguments as objects, not text."
)
@click.option("--title", metavar="TEXT", help="In HTML, the title of the page.")
@click.option(
    "--compare", nargs=2, metavar="A B", help="In HTML, the names of two runs to compare."
)
@metric_option
@pair_by_option
@options.add_redaction_options
def export(
    run: Invocation,
    conversation: str | None,
    project: bool,
    to: Any,
    output: str | None,
    private: bool,
    resolved: bool,
    full: bool,
    object_arguments: bool,
    title: str | None,
    compare: tuple[str, str] | None,
    metric: str | None,
    pair_by: str | None,
    patterns: tuple[str, ...],
    no_redact: bool,
    keep_removed: bool,
    **only: Any,
) -> None:
    """Write notes out for people, the agent, evals or a warehouse."""
    options.validate_note_owner(conversation, project, optional=True)
    output = None if output == "-" else output
    if to == "parquet" and output is None and (sys.stdout.isatty() or run.is_plugin):
        raise InvalidInputError("Parquet is not text.", "Give a file with -o.")
    run.format = to
    owner = run.find_note_owner(conversation) if conversation is not None or project else None
    workspace = run.workspace
    if output is None and sys.stdout.isatty():
        run.end_progress()
    workspace.export(
        to,
        output or sys.stdout.buffer,
        of=owner,
        only=options.parse_filter(**only),
        private=private,
        resolved=resolved,
        full=full,
        object_arguments=object_arguments,
        redact=options.parse_redact_options(patterns, no_redact),
        keep_removed=keep_removed,
        title=title,
        metric=metric,
        pair_by=pair_by,
        compare=compare,
    )
