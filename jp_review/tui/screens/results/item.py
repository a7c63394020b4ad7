"""A row of the results list. It holds the text to display, and no reference to the transcript."""

from pathlib import PurePath

from msgspec import Struct

from jp_review.anchors.resolution import compute_span_key
from jp_review.anchors.targets import Anchor
from jp_review.core.text import format_single_line
from jp_review.core.times import format_local_time
from jp_review.layout.text.runs import Run, make_ui_run, truncate_runs
from jp_review.layout.text.wrapping import wrap_text
from jp_review.notes.conversation_state import NoteSet
from jp_review.notes.note import Note
from jp_review.notes.verdict_styles import Verdict
from jp_review.project import Project
from jp_review.services.types import IndexedConversation, Source
from jp_review.transcript.spans import Span, get_span_context, get_span_text
from jp_review.transcript.summaries import format_entry_summary, format_entry_title, summarize_entry
from jp_review.transcript.transcript import Transcript
from jp_review.tui.notes.items import NoteItem
from jp_review.tui.widgets.canvas import align_runs

_MAX_PREFIX_LENGTH = 24
_CURRENT_RESULT_MAX_ROWS = 8
_ACTIONS_REQUIRING_RESULT = ("label", "write", "tag", "mark")
ACTIONS_REQUIRING_NOTE = ("edit", "delete", "reanchor", "share", "versions")


class ResultItem(Struct, eq=False):
    source: Source
    title: str
    key: object
    """Identifies the result within its conversation. It is stable across reloads."""
    anchor: Anchor | None = None
    """None for the whole conversation."""
    subject: str = ""
    excerpt: tuple[str, str, str] = ("", "", "")
    """The text before the match, the match, and the text after it."""
    item: NoteItem | None = None
    earlier_versions: list[Note] = []
    problem: str | None = None
    tool: str = ""
    own_notes: dict[str, Note] = {}
    """The user's notes on this target, by schema name."""
    own_note: Note | None = None
    """The one of `own_notes` in the label schema. `ResultListState.compute_visible` sets it."""

    @property
    def identity(self) -> tuple[str | None, object]:
        return self.source.id, self.key

    def render_rows(self, width: int, *, is_current: bool, with_title: bool) -> list[list[Run]]:
        """Render the result at `width`. `with_title` adds the conversation's title."""
        own_verdict = self._format_own_verdict()
        title = [make_ui_run(format_single_line(self.title), "faint")] if with_title else []
        footer = (
            [align_runs([make_ui_run("  "), *title], own_verdict, width)]
            if title or own_verdict
            else []
        )
        if self.item is None:
            subject = truncate_runs([make_ui_run(self.subject)], width)
            return [subject, *self._render_excerpt(width), *footer]
        limit = _CURRENT_RESULT_MAX_ROWS if is_current else None
        return [*self.item.render_rows(width, self.subject, limit), *footer]

    def _format_own_verdict(self) -> list[Run]:
        """Format the user's verdict on this target, unless the row is that note itself."""
        if self.own_note is None or (self.item and self.item.note.id == self.own_note.id):
            return []
        verdict = Verdict(
            self.own_note.display_text.verdict or "noted", self.own_note.display_text.tone
        )
        label = make_ui_run(verdict.format_label(24), f"note.{verdict.tone.name}")
        return [make_ui_run("you: ", "muted"), label]

    def _render_excerpt(self, width: int) -> list[list[Run]]:
        if self.problem is not None:
            warning = make_ui_run(f"  {format_single_line(self.problem)}", "warning")
            return [truncate_runs([warning], width)]
        if not any(self.excerpt):
            return []
        pieces = zip(self.excerpt, ("muted", "hit", "muted"), strict=True)
        _, match, _ = self.excerpt
        wrapped = wrap_text(pieces, width - 2, limit=2 if match else 1)
        return [[make_ui_run("  "), *runs] for runs in wrapped]


class ResultItemBuilder:
    """Builds the results of `conversation`, which has `notes`, for a list over `project`."""

    def __init__(
        self, conversation: IndexedConversation, notes: NoteSet | None, project: Project
    ) -> None:
        self._conversation, self._shows_project = conversation, project.all_projects
        self.source, self.title = conversation.source.copy_without_cache(), self.format_title(None)
        own_notes = (
            note for note in (notes.current if notes else ()) if note.judge == project.author
        )
        # Later notes overwrite earlier ones, so the newest note with a verdict takes precedence.
        by_precedence = sorted(
            own_notes, key=lambda n: (n.display_text.verdict is not None, n.changed_at or 0)
        )
        self._own_notes: dict[object, dict[str, Note]] = {}
        for note in by_precedence:
            for key in (note.span_key, note.span):
                self._own_notes.setdefault(key, {})[note.schema.name] = note

    def format_title(self, instant: int | None) -> str:
        """Return the conversation's title; among all projects, after its project and a date."""
        info, directory = self._conversation.info, self._conversation.listed.project_directory
        if not (self._shows_project and info.id):
            return info.title
        date = format_local_time(instant or info.last_active, "%Y-%m-%d")
        return f"{PurePath(directory or '').name} · {date} · {info.title}"

    def get_own_notes(self, target_key: object) -> dict[str, Note]:
        """Return the user's notes whose `span_key` or `span` is `target_key`, by schema name."""
        return self._own_notes.get(target_key, {})

    def build_item(self, transcript: Transcript, span: Span | None, key: object) -> ResultItem:
        """Return the result for `span`, or for the whole conversation if it is None."""
        if span is None:
            title_excerpt = ("", "", format_single_line(self.title))
            notes = self.get_own_notes(None)
            return ResultItem(
                self.source,
                self.title,
                key,
                None,
                "the conversation",
                title_excerpt,
                own_notes=notes,
            )
        entry = span.start.entry
        is_step = transcript.find_step_start(entry) is not None
        subject = (
            format_entry_summary(transcript, entry)
            if is_step
            else format_entry_title(transcript, entry)
        )
        if span.start.offset is None:
            excerpt = "", "", summarize_entry(transcript, entry).detail
        else:
            before, after = get_span_context(transcript, span, 90)
            excerpt = build_excerpt(before, get_span_text(transcript, span), after)
        anchor = Anchor.from_span(transcript, span)
        notes = self.get_own_notes(compute_span_key(transcript, span))
        tool = transcript.get_tool_name(entry) or ""
        return ResultItem(
            self.source, self.title, key, anchor, subject, excerpt, tool=tool, own_notes=notes
        )


def build_excerpt(before: str, match: str, after: str) -> tuple[str, str, str]:
    """Return `ResultItem.excerpt` for `match` and the text around it."""
    before, after = (format_single_line(f"|{text}|")[1:-1] for text in (before, after))
    if len(before) > _MAX_PREFIX_LENGTH:
        before = f"…{before[-_MAX_PREFIX_LENGTH:].partition(' ')[2]}"
    return before, format_single_line(match), after


def get_result_disabled_reason(action: str, result: ResultItem | None) -> str | None:
    """Return why `action` is disabled for `result`, or None if it is enabled."""
    if action in _ACTIONS_REQUIRING_RESULT and result is None:
        return "Nothing is highlighted"
    if action in ("label", "write") and result and result.problem:
        return "Its text is not in the conversation"
    if action not in ACTIONS_REQUIRING_NOTE:
        return None
    if result is None or result.item is None:
        return "No note is highlighted"
    if action == "versions":
        return (
            None if result.earlier_versions and not result.item.is_hidden else "No earlier versions"
        )
    return result.item.get_disabled_reason(action)
