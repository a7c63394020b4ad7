"""Adds, removes and renames tags. Each operation is one undo step across conversations."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from jp_review.anchors.targets import Anchor
from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.core.text import format_count, format_single_line
from jp_review.layout.text.runs import make_ui_run
from jp_review.notes.changes import Add, Change, Retag
from jp_review.notes.note import Note
from jp_review.notes.tags import NO_TAG, parse_tag_name
from jp_review.schemas.schema import TAGS_FIELD
from jp_review.services.types import Source
from jp_review.tui.context import AppContext
from jp_review.tui.dialogs.schema_extension import offer_schema_extension
from jp_review.tui.notes.session import NoteSession, UndoStep
from jp_review.tui.widgets.host import Choice, Host
lazy from jp_review.services.notes import count_changed_notes
lazy from jp_review.services.tags import build_rename_jobs, count_tags
lazy from jp_review.services.types import SaveJob, SaveOutcome
lazy from jp_review.tui.notes.bulk_save import run_save_jobs

_TAG_COUNT_TIMEOUT_SECONDS = 0.25


class TagTarget(NamedTuple):
    """A `note`; or, without one, the user's note at `anchor`, which is created if necessary."""

    source: Source
    note: Note | None
    anchor: Anchor | None = None


async def prompt_for_tag(
    host: Host,
    targets: list[TagTarget],
    on_done: Callable[[str], None],
    visible_tags: Iterable[str],
) -> None:
    """Prompt for a tag and add it to `targets`, or remove it if all of them have it.

    `visible_tags` are offered besides the project's tags. `on_done` gets a status message.
    """
    if not targets:
        raise InvalidInputError("There is nothing here that can take a tag.")
    tag_sets = [set(target.note.tags if target.note else ()) for target in targets]
    common_tags = set.intersection(*tag_sets)

    async def apply_tag(name: str) -> None:
        await _save_tag(host, targets, name, name in common_tags, on_done)

    title = f"Tag {format_count(len(targets), 'note')}" if len(targets) > 1 else "Tag"
    tags = [*common_tags, *visible_tags]
    await _open_tag_picker(
        host, title, tags, apply_tag, checked_tags=common_tags, create_label="new tag"
    )


async def _save_tag(
    host: Host,
    targets: list[TagTarget],
    name: str,
    is_removal: bool,
    on_done: Callable[[str], None],
) -> None:
    """Add the tag `name` to `targets`, or remove it if `is_removal`.

    If a target's schema has no tags, nothing is saved until the user agrees to extend it.
    """
    context = host.context
    old_tag, new_tag = (name, None) if is_removal else (None, parse_tag_name(name))
    by_source: defaultdict[Path, list[TagTarget]] = defaultdict(list)
    for target in targets:
        by_source[target.source.key].append(target)
        project = target.source.project
        schema = target.note.schema if target.note else context.resolve_default_schema(project)
        if new_tag:
            latest_schema = project.get_schema_registry().find_latest(schema.name) or schema
            if not latest_schema.supports_field(TAGS_FIELD):
                retry = partial(_save_tag, host, targets, name, is_removal, on_done)
                offer_schema_extension(host, project, schema.name, TAGS_FIELD, retry)
                return
    with context.undo_log.group_steps():
        for source_targets in by_source.values():
            session = await host.load_session(source_targets[0].source)
            build_change = partial(_build_tag_change, context, session, old_tag, new_tag)
            changes = [build_change(target) for target in source_targets]
            await session.save_changes(changes, f"the tag #{format_single_line(name, 30)}")
    context.tag_counts.setdefault(new_tag or name, 0)
    count = format_count(len(targets), "note")
    on_done(f"Took #{name} off {count}" if is_removal else f"Tagged {count} #{new_tag}")


def _build_tag_change(
    context: AppContext,
    session: NoteSession,
    old_tag: str | None,
    new_tag: str | None,
    target: TagTarget,
) -> Change:
    """Return the change that replaces `old_tag` with `new_tag` on `target`. Either may be None."""
    if target.note is not None:
        return Retag(target.note.id, old_tag, new_tag)
    schema = context.resolve_default_schema(target.source.project)
    span = target.anchor.locate_span(session.review.transcript) if target.anchor else None
    if own_note := session.review.find_note_by_author(session.author, schema.name, span):
        return Retag(own_note.id, old_tag, new_tag)
    data = schema.with_author(schema.build_default_data() | {TAGS_FIELD: [new_tag]}, session.author)
    if schema.list_violations(data):
        raise InvalidInputError(
            f"A note in {schema.name} needs more than a tag. Give a verdict first."
        )
    return Add(schema.id, data, target.anchor)


async def prompt_for_tag_rename(
    host: Host, old_tag: str, on_done: Callable[[str], None], visible_tags: Sequence[str]
) -> None:
    """Prompt for a name and rename `old_tag` throughout the project. `on_done` gets the name."""
    context = host.context

    async def rename_tag(text: str) -> None:
        new_tag, label = parse_tag_name(text), f"the renaming of #{format_single_line(old_tag, 30)}"
        jobs, warnings = await asyncio.to_thread(
            build_rename_jobs, context.project, old_tag, new_tag
        )
        host.show_warnings(*warnings)
        outcomes = await save_as_undo_step(host, jobs, label)
        is_merged = new_tag in (*context.tag_counts, *visible_tags)
        context.tag_counts.setdefault(new_tag, context.tag_counts.pop(old_tag, 0))
        on_done(new_tag)
        count = format_count(count_changed_notes(outcomes), "note")
        merged, renamed = f"Merged {count} into #{new_tag}", f"Renamed to #{new_tag} on {count}"
        host.show_status(merged if is_merged else renamed)

    title = f"Rename #{format_single_line(old_tag, 40)}, or merge it into another"
    await _open_tag_picker(
        host, title, visible_tags, rename_tag, excluded_tag=old_tag, create_label="rename"
    )


async def save_as_undo_step(host: Host, jobs: list[SaveJob], label: str) -> list[SaveOutcome]:
    """Run `jobs`, and record their changes so that one undo reverts them all."""
    outcomes, undo_log = await run_save_jobs(host, jobs), host.context.undo_log
    with undo_log.group_steps():
        for outcome in filter(attrgetter("lines"), outcomes):
            undo_log.record_step(
                UndoStep(outcome.source.copy_without_cache(), label, outcome.lines)
            )
    return outcomes


async def _open_tag_picker(
    host: Host,
    title: str,
    visible_tags: Sequence[str],
    on_select: Callable[[str], Awaitable[None]],
    *,
    create_label: str,
    checked_tags: Iterable[str] = (),
    excluded_tag: str | None = None,
) -> None:
    """Open a picker of the project's tags and `visible_tags`, which also accepts a new name."""
    counts = await _fetch_tag_counts(host.context)
    all_tags = dict.fromkeys([*counts, *visible_tags])
    names = [name for name in all_tags if name not in (NO_TAG, excluded_tag)]

    def build_choice(name: str) -> Choice:
        checkmark = make_ui_run("✓ " if name in checked_tags else "  ", "live")
        runs = [checkmark, make_ui_run(format_single_line(name))]
        count_runs = [make_ui_run(f"{counts[name]:,}", "muted")] if counts.get(name) else []
        # When renaming, a prefix must not select a merge: it may be the intended new name.
        matches_prefix = excluded_tag is None
        return Choice(
            runs, partial(on_select, name), count_runs, name, matches_prefix=matches_prefix
        )

    def build_new_choice(text: str) -> Choice:
        runs = [make_ui_run("+ ", "live"), make_ui_run(format_single_line(text))]
        return Choice(runs, partial(on_select, text), [make_ui_run(create_label, "muted")])

    await host.open_picker(title, list(map(build_choice, names)), create=build_new_choice)


async def _fetch_tag_counts(context: AppContext) -> dict[str, int]:
    """Start a recount of the tags, and return the previous counts if it does not finish in time."""

    def update_counts() -> None:
        is_blind = context.is_blind
        with suppress(ReviewError):
            rows, _ = count_tags(
                context.project, judge=context.project.author if is_blind else None
            )
            if is_blind == context.is_blind:
                context.tag_counts = {row.tag: row.notes for row in rows}

    if context.tag_count_thread is None or not context.tag_count_thread.is_alive():
        # Not a worker, which quitting would have to wait for.
        context.tag_count_thread = threading.Thread(target=update_counts, daemon=True)
        context.tag_count_thread.start()
    await asyncio.to_thread(context.tag_count_thread.join, _TAG_COUNT_TIMEOUT_SECONDS)
    return dict(context.tag_counts)
