"""The terms about notes."""

from functools import cached_property

from jp_review.core.matching import fold_name, fold_text
from jp_review.core.terms import Term
from jp_review.notes.note import Note
from jp_review.notes.tags import has_tag

NOTE_TERMS = ("by", "author", "schema", "status", "tag")
STATUSES = ("current", "detached", "set_aside", "superseded", "removed", "draft", "all")


class ListedNote:
    """A note as a filter sees it. If it `is_hidden` by blind mode, its data matches nothing."""

    def __init__(
        self,
        note: Note,
        current_author: str,
        tool_name: str | None = None,
        *,
        is_hidden: bool = False,
    ) -> None:
        self.note, self.is_hidden = note, is_hidden
        self._current_author, self._tool_name = current_author, tool_name

    @property
    def status(self) -> str:
        return self.note.status

    @property
    def author_label(self) -> str:
        return "you" if self.note.judge == self._current_author else self.note.judge or ""

    @cached_property
    def search_text(self) -> str:
        """The text that a filter's words are matched against."""
        note = self.note
        words = (
            "" if self.is_hidden else note.display_text.summary, self.author_label, note.judge,
            note.quote, note.id, self._tool_name, "private" * note.private,
        )  # fmt: skip
        return "\n".join(filter(None, words))

    @cached_property
    def folded_text(self) -> str:
        return fold_text(self.search_text)

    def matches_term(self, term: Term) -> bool:
        """Return whether the note meets a term in `NOTE_TERMS`, regardless of its negation."""
        note, value = self.note, fold_name(term.value)
        match term.name:
            case "tag":
                return not self.is_hidden and has_tag(note.tags, term.value)
            case "status":
                return value == "all" or self.status.startswith(value.replace("-", "_"))
            case "schema":
                return value in fold_name(note.schema.name)
        is_own = note.judge == self._current_author
        names = (*(("me", "you") if is_own else ()), note.judge, note.by)
        return (
            is_own
            if value == "me"
            else any(fold_name(name or "").startswith(value) for name in names)
        )
