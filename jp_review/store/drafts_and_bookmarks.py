"""Per-user state of a conversation: the reading position, and unsaved note forms."""

from pathlib import Path

import msgspec
from msgspec import Struct

from jp_review.core import exact_json, files
from jp_review.core.atomic_writes import write_private_file
from jp_review.core.errors import ReviewError
from jp_review.core.exact_json import Json
from jp_review.core.ids import compute_hashed_id
from jp_review.sources.base import Source


class Bookmark(Struct, frozen=True):
    """A reading position. `entry` is an index for fast lookup, and `identity` verifies it."""

    entry: int
    identity: tuple[str, str, str, str]
    pointer: str | None
    offset: int | None
    screen_row: int
    is_open: bool
    entries_seen: int
    last_seen: tuple[str, str, str, str]


class Draft(Struct, frozen=True):
    """The unsaved contents of a note form. `id` is the note's, even if that was never saved."""

    id: str
    schema_id: str
    data: str = "{}"
    """The data as JSON text, from the fields that could be parsed."""
    unreadable: dict[str, str] = {}
    """The raw input of the fields that could not be parsed, by field path."""
    target: Json = None
    aliases: dict[str, str] = {}
    base: str | None = None
    """For an edit, the record that it started from."""


def load_bookmark(source: Source) -> Bookmark | None:
    return _load_struct(get_bookmark_path(source), Bookmark)


def save_bookmark(source: Source, bookmark: Bookmark) -> None:
    with files.translate_os_errors("save the bookmark"):
        write_private_file(get_bookmark_path(source), exact_json.dumps(bookmark), durable=False)


def load_drafts(source: Source) -> list[Draft]:
    """Return the readable drafts of `source`, oldest first."""
    paths = [
        entry.path
        for entry in files.list_directory(get_drafts_directory(source))
        if entry.name[0] != "."
    ]
    # Another window may discard a draft at any moment.
    paths.sort(key=lambda path: stamp.mtime_ns if (stamp := files.get_file_signature(path)) else 0)
    return [draft for path in paths if (draft := _load_struct(Path(path), Draft))]


def save_draft(source: Source, draft: Draft) -> None:
    with files.translate_os_errors("save the draft"):
        write_private_file(get_draft_path(source, draft.id), exact_json.dumps(draft))


def discard_draft(source: Source, note_id: str) -> None:
    with files.translate_os_errors("discard the draft"):
        get_draft_path(source, note_id).unlink(missing_ok=True)


def _load_struct[Stored](path: Path, struct_type: type[Stored]) -> Stored | None:
    """Return the JSON file at `path` as `struct_type`, or None if it is missing or invalid."""
    try:
        return msgspec.json.decode(files.read_file(path).data, type=struct_type)
    except ValueError, ReviewError:
        return None


def get_bookmark_path(source: Source) -> Path:
    return source.project.user_directories.state / source.key / "bookmark.json"


def get_drafts_directory(source: Source) -> Path:
    return source.project.user_directories.state / source.key / "drafts"


def get_draft_path(source: Source, note_id: str) -> Path:
    return get_drafts_directory(source) / f"{compute_hashed_id(note_id.encode())}.json"
