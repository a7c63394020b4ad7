"""The changes that a save can make. Each is idempotent."""

from enum import Enum
from typing import Literal

from msgspec import Struct, field

from jp_review.anchors.cross_references import CrossReference
from jp_review.anchors.targets import Locator
from jp_review.core.exact_json import Json
from jp_review.core.ids import generate_random_id
from jp_review.notes.history import HistoryLine
from jp_review.notes.record import Record


class Unchanged(Enum):
    """The default of `Edit.data`, since `None` is valid data."""

    DATA = "unchanged"


class Add(Struct, frozen=True):
    """Create a note. `by` and `at` default to the current user and time."""

    schema: str
    data: Json
    locator: Locator | None = None
    id: str = field(default_factory=generate_random_id)
    by: str | None = None
    at: int | None = None
    reply_to: str | None = None
    """The ID of a note whose target replaces `locator`. If that note is private, so is this one."""


class Import(Struct, frozen=True):
    """Add an existing `record`, keeping its author `by` and its time `at`."""

    record: Record
    locator: Locator | None
    by: str | None
    at: int | None
    origin: str | None = None
    validate: bool = True
    private: bool = False

    @property
    def id(self) -> str:
        return self.record.id


class Edit(Struct, frozen=True):
    """Change a note's data, schema or target. If the note differs from `base`, it is refused."""

    id: str
    base: Record | None = None
    data: Json | Literal[Unchanged.DATA] = Unchanged.DATA
    merge: dict[str, Json] | None = None
    schema: str | None = None
    locator: Locator | None = None


class Retag(Struct, frozen=True):
    """Add the tag `new`, remove the tag `old`, or with both rename `old` to `new`."""

    id: str
    old: str | None = None
    new: str | None = None
    by: str | None = None
    """The author of this change in history; by default, the user. The note keeps its author."""


class Attach(Struct, frozen=True):
    """Add a location to a note's evidence. With `toggles`, remove it if it is already there."""

    id: str
    locator: Locator | CrossReference
    toggles: bool = False


class Remove(Struct, frozen=True):
    """Remove a note, or dismiss one that is set aside. If it differs from `base`, it is refused."""

    id: str
    base: Record | None = None


class Restore(Struct, frozen=True):
    """Make `version` current; by default, the last version of a removed or set-aside note."""

    id: str
    version: Record | None = None
    base: Record | None = None
    set_aside: bool = False
    """Undo a dismissal: make the note set aside again, without writing it to the checkout."""


class Share(Struct, frozen=True):
    """Put a note in the checkout, as one line that `PublicationGuard` has passed."""

    line: HistoryLine
    base: Record
    """The version that `line` was made from."""

    @property
    def id(self) -> str:
        return self.line.id


class Withdraw(Struct, frozen=True):
    """Take every version of a note out of the checkout, and keep it as a private note."""

    id: str


class Purge(Struct, frozen=True):
    """Erase every version of a note, and of the notes that a merge split from it."""

    id: str


class RenameTag(Struct, frozen=True):
    """Rename the tag `old` to `new` on every note of the conversation that has it."""

    old: str
    new: str


NoteChange = Add | Import | Edit | Retag | Attach | Remove | Restore | Share | Withdraw | Purge
Change = NoteChange | RenameTag
