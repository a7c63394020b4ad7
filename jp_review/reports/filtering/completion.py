"""Completes the name or the value of the filter term that is being typed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from jp_review.core.exact_json import to_text
from jp_review.core.terms import parse_terms
from jp_review.notes.tags import NO_TAG
from jp_review.reports.filtering.entries import CORRECTIONS, ROLES
from jp_review.reports.filtering.notes import STATUSES
from jp_review.reports.filtering.term_filter import FIGURES, TERM_NAMES
from jp_review.reports.index.conversation import IndexedConversation

_MIN_NAME_LENGTH = 2
_FIXED_VALUES = {
    "role": tuple(ROLES), "corrected": CORRECTIONS, "status": STATUSES, "tag": (NO_TAG,),
    "by": ("me",), "since": ("7d", "today", "yesterday"), "until": ("7d", "today", "yesterday"),
}  # fmt: skip


def complete_term(
    text: str, conversations: Sequence[IndexedConversation], judge: str | None
) -> str:
    """Return the likeliest rest of the last term of `text`, or "". Nothing is indexed for it.

    With `judge`, only that person's tags are offered.
    """
    if not (terms := parse_terms(text)) or text[-1].isspace() or text[-1] in "\"'":
        return ""
    term = terms[-1]
    if term.name:
        counts = Counter(
            *_iter_values(conversation, term.name, judge) for conversation in conversations
        )
        candidates = [
            *(value for value, _ in counts.most_common()),
            *_FIXED_VALUES.get(term.name, ()),
        ]
    elif len(term.value) >= _MIN_NAME_LENGTH:
        names = {*_iter_names(conversation) for conversation in conversations}
        candidates = [*(f"{name}:" for name in TERM_NAMES), *sorted(names), *FIGURES]
    else:
        return ""
    if (
        term.value in candidates
        or term.operator[:1] in ("<", ">")
        or (term.name == "corrected" and not term.value)
    ):
        return ""
    rest = next(
        (value[len(term.value) :] for value in candidates if value.startswith(term.value)), ""
    )
    # Quotes may open anywhere in a term.
    return f'"{rest}"' if " " in rest and '"' not in text.rpartition(" ")[2] + rest else rest


def _iter_names(conversation: IndexedConversation) -> Iterator[str]:
    """Yield the names of its labels, and of its attributes and note fields if they are indexed."""
    yield from conversation.labels
    if "summary" in conversation.summaries:
        yield from conversation.summary.attribute_names
    if "notes" in conversation.summaries:
        yield from conversation.note_summary.fields


def _iter_values(conversation: IndexedConversation, name: str, judge: str | None) -> Iterator[str]:
    """Yield the indexed values that the term `name` could have; tags only of `judge`, if given."""
    if name == "agent":
        yield conversation.info.agent
    elif name == "project":
        yield PurePath(conversation.listed.project_directory or "").name
    elif name in conversation.labels:
        yield to_text(conversation.labels[name])
    elif name in ("model", "tool", "branch") and "summary" in conversation.summaries:
        summary = conversation.summary
        yield from filter(
            None,
            {"model": [summary.model], "tool": summary.tools, "branch": summary.branches}[name],
        )
    elif "notes" in conversation.summaries:
        notes = conversation.note_summary
        if name == "tag":
            yield from (*tags for author, tags in notes.tags.items() if judge in (None, author))
        elif name in ("by", "author"):
            yield from notes.tags
        else:
            for schema in map(conversation.project.get_schema_registry().get_by_id, notes.schemas):
                options = (*field.options for field in schema.fields if field.key == name)
                yield from (
                    [schema.name]
                    if name == "schema"
                    else (to_text(option.value) for option in options)
                )
