"""Choosing a format."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from jp_review.core.errors import InvalidInputError
from jp_review.reports.columns import FieldColumn
from jp_review.reports.exports.dataset import render_dataset
from jp_review.reports.exports.markdown import render_markdown
from jp_review.reports.exports.rules import render_rules
from jp_review.reports.exports.tables import NoteTable, render_jsonl
from jp_review.reports.rows import ExportedNotes
lazy from jp_review.reports.exports.html_report import ReportPage, render_html

ExportFormat = Literal["markdown", "rules", "html", "jsonl", "csv", "parquet", "dataset", "source"]


def render_export(
    to: ExportFormat,
    exports: Iterable[ExportedNotes],
    columns: dict[str, list[FieldColumn]],
    observe: Callable[[str], str],
    warnings: list[str],
    *,
    page: ReportPage | None,
    is_full: bool,
    object_arguments: bool,
) -> Iterator[bytes]:
    """Return the export in pieces, so that no more than one transcript is in memory.

    `observe` is called with all the text that goes into it, and returns its argument. `page` is
    required for HTML.
    """
    match to:
        case "markdown":
            text = render_markdown(exports, is_full=is_full)
        case "rules":
            text = render_rules(exports)
        case "html":
            assert page is not None
            text = render_html(exports, page, is_full=is_full)
        case "csv":
            text = NoteTable(columns).render_csv(exports, warnings)
        case "parquet":
            return iter([NoteTable(columns).render_parquet(exports, observe)])
        case "dataset":
            text = render_dataset(exports, object_arguments=object_arguments)
        case "jsonl":
            text = render_jsonl(exports)
        case _:
            raise InvalidInputError(
                f"“{to}” is not markdown, rules, html, jsonl, csv, parquet, dataset or source."
            )
    return map(str.encode, map(observe, text))
