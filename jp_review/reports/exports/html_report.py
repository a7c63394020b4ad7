"""One self-contained page: a title, the project's note, the figures, then the conversations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from jp_review.core.files import STYLES_DIRECTORY
from jp_review.core.text import format_count
from jp_review.reports.exports.html import Article, render_project_notes
from jp_review.reports.exports.html_figures import ComparisonSection, ReportFigures, render_metric
from jp_review.reports.exports.html_overview import HtmlOverview
from jp_review.reports.exports.html_redaction import PageRedactor
from jp_review.reports.exports.html_syntax import escape_text
from jp_review.reports.rows import ExportedNotes

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta http-equiv="x-dns-prefetch-control" content="off">
<title>{title}</title><style>{style}</style></head><body>
"""


@dataclass
class ReportPage:
    """What a page has besides its notes. It is read once all of those have been rendered."""

    redactor: PageRedactor
    title: str | None
    """None for the title of the only conversation."""
    figures: ReportFigures | None = None
    scope: str = ""
    """How many conversations the figures cover."""
    root_ids: dict[str, str] = field(default_factory=dict)
    """For each selected conversation, the ID of its trial: its own unless it is a subagent."""
    reviewed_ids: set[str] = field(default_factory=set)
    """The selected conversations with notes, even if the filter on notes keeps none of these."""
    notices: list[str] = field(default_factory=list)


def render_html(
    exports: Iterable[ExportedNotes], page: ReportPage, *, is_full: bool
) -> Iterator[str]:
    """Yield the page in chunks. Unless `is_full`, it has only the turns that have notes."""
    overview, articles = HtmlOverview(page.redactor), dict[str, str]()
    title, project_notes = page.title and page.redactor.redact_text(page.title), list[str]()
    for exported in exports:
        title = title or exported.title
        overview.add_notes(exported)
        if (conversation_id := exported.context.source.id) is None:
            project_notes += render_project_notes(exported)
        else:
            article = Article(exported, page.redactor, is_full=is_full, has_title=bool(page.title))
            articles[conversation_id] = "".join(article.render_parts())
    reviewed_ids = page.reviewed_ids.union(filter(None, overview.tags_by_conversation))
    style = (STYLES_DIRECTORY / "export.css").read_text("utf-8")
    yield _HEAD.format(title=escape_text(title or ""), style=style)
    yield f"<header><h1 dir=auto>{escape_text(title or '')}</h1>"
    if page.title and (page.scope or overview.notes):
        facts = (
            page.scope,
            f"{len(reviewed_ids):,} reviewed",
            format_count(len(overview.notes), "note"),
        )
        yield f"<p class=facts>{' · '.join(filter(None, facts))}</p>"
    yield from (f'<p class="conclusion warn">{escape_text(notice)}</p>' for notice in page.notices)
    yield from project_notes
    yield "</header>\n"
    if page.figures:
        yield from render_metric(page.figures.report, page.redactor)
    if page.figures and page.figures.runs:
        tags: defaultdict[str, set[str]] = defaultdict(set)
        for name in reviewed_ids:
            tags[page.root_ids.get(name, name)].update(overview.tags_by_conversation.get(name, ()))
        yield from ComparisonSection(page.figures, tags, articles, page.redactor).render_parts()
    yield from overview.render_schemas()
    yield from overview.render_tags(reviewed_ids)
    yield from articles.values()
    yield "</body></html>\n"
