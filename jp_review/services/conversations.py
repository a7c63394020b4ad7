"""Lists a project's conversations, finds the one that a user names, and watches their files."""

import re
from pathlib import Path

from jp_review.anchors.links import Link
from jp_review.core.errors import ReviewError
from jp_review.project import Project
from jp_review.services.results import WithWarnings
from jp_review.sources import catalog
from jp_review.sources.base import ConversationInfo, Source, SourceFormat
from jp_review.sources.catalog import drop_deleted_journals, resolve_start_target
from jp_review.sources.name_index import ConversationNameIndex, SourceCache, sort_by_last_activity
from jp_review.store.drafts_and_bookmarks import load_bookmark, save_bookmark
lazy from jp_review.sources.watcher import watch_project

__all__ = [
    "drop_deleted_journals",
    "load_bookmark",
    "resolve_start_target",
    "save_bookmark",
    "watch_project",
]

_MAX_ID_LENGTH = 100
_LOOKUPS_BEFORE_LISTING = 10


def list_conversations(
    project: Project, newest: int | None = None
) -> WithWarnings[list[tuple[ConversationInfo, Source]]]:
    """Return the conversations, most recently active first; or the `newest` of each format."""
    listed = sort_by_last_activity(catalog.list_conversations(project, newest))
    return WithWarnings(listed, catalog.list_problems(project))


def find_linked_sources(project: Project, links: list[Link]) -> list[Source]:
    """Return the conversation of each link. One that does not exist has no entries."""
    sources = {source.id: source for source in catalog.list_conversations(project)}
    for name in {link.conversation for link in links} - sources.keys():
        try:
            sources[name] = catalog.open_conversation(project, str(Link(name)))
        except ReviewError:
            sources[name] = Source(project, re.sub(r"[^\w-]", "_", name)[:_MAX_ID_LENGTH])
    return [sources[link.conversation] for link in links]


class ConversationFinder:
    """Finds conversations by name, and lists the project only when it has to."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._seen = SourceCache()
        self._lookup_count = 0
        self._batch_listing: dict[SourceFormat, ConversationNameIndex] = {}

    def find_conversation(self, name: str | Path) -> Source:
        """Find by ID or the start of one, link, path, `last`, or a unique part of the title."""
        if isinstance(name, Path):
            return catalog.open_conversation(self.project, name)
        if (source := self._seen.get_source(name)) is None:
            listing: dict[SourceFormat, ConversationNameIndex] = {}
            source = catalog.open_conversation(self.project, name, listing)
            self._seen.add_sources(other for names in listing.values() for other in names.sources)
            self._lookup_count += 1
            if self._lookup_count == _LOOKUPS_BEFORE_LISTING:
                self._seen.add_sources(catalog.list_conversations(self.project))
        return source

    def find_in_first_listing(self, name: str) -> Source:
        """Find as `find_conversation` does, among those that the first such call listed."""
        return catalog.open_conversation(self.project, name, self._batch_listing)
