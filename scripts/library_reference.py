"""Generates the library's reference from its signatures and docstrings."""

import annotationlib
import inspect
import re
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

import jp_review
from jp_review.api.schemas import Schemas
from jp_review.services.search import Hit

_NOTE_MEMBERS = (
    "id", "data", "schema_id", "conversation", "scope", "status", "reason", "by", "at", "origin",
    "quote", "tags", "evidence", "link", "private", "to_json",
)  # fmt: skip
_INTERNAL_MEMBERS = re.compile(r"_|locate_span|matches_|iter_candidates|is_for_current|to_terms")
_SECTION_TITLES = {"Args": "Parameters", "Returns": "Returns", "Raises": "Raises"}


def generate_library_reference() -> Iterator[str]:
    classes = (
        jp_review.Workspace, jp_review.Conversation, Schemas, jp_review.Entry, jp_review.Note, Hit,
        jp_review.Target, jp_review.Filter, jp_review.EntryFilter,
    )  # fmt: skip
    for cls in classes:
        yield f"\n### {cls.__name__}\n"
        if cls is jp_review.Workspace:
            yield f"`Workspace{_format_signature(cls.__init__)}`\n"
        yield _format_docstring(cls)
        yield from _describe_members(cls)


def _describe_members(cls: type) -> Iterator[str]:
    """Yield a table of the public attributes of `cls`, then a section for each method."""
    annotations = annotationlib.get_annotations(cls, format=annotationlib.Format.STRING)
    bases = (base for base in cls.__mro__ if base not in (Struct, *Struct.__mro__))
    names = dict.fromkeys([*annotations, *(*vars(base) for base in bases)])
    rows, methods = [], []
    for name in _NOTE_MEMBERS if cls is jp_review.Note else names:
        member = inspect.getattr_static(cls, name, None)
        getter = (
            member.func if isinstance(member, cached_property) else getattr(member, "fget", None)
        )
        if _INTERNAL_MEMBERS.match(name):
            continue
        if inspect.isfunction(member):
            signature = _format_signature(member)
            methods.append(f"\n#### `{name}{signature}`\n\n{_format_docstring(member)}".rstrip())
        else:
            kind = _format_signature(getter).partition(" -> ")[2] if getter else annotations[name]
            cells = f"`{name}`", f"`{kind}`", _format_docstring(getter) if getter else ""
            rows.append(f"| {' | '.join(cell.replace('|', r'\|') for cell in cells)} |")
    if rows:
        yield "\n".join(["\n| Attribute | Type | |\n| --- | --- | --- |", *rows])
    yield from methods


def _format_signature(function: object) -> str:
    assert callable(function)
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    text = signature.format(quote_annotation_strings=False)
    return re.sub(r"<[\w.]+: .*?>", "…", re.sub(r"^\(self(, )?", "(", text))


def _format_docstring(member: object) -> str:
    """Return the docstring of `member` as Markdown, with a list for each of its sections."""
    paragraphs = []
    for paragraph in inspect.cleandoc(member.__doc__ or "").split("\n\n"):
        title, _, body = paragraph.partition(":\n")
        if title not in _SECTION_TITLES:
            paragraphs.append(" ".join(paragraph.split()))
        elif title == "Returns":
            paragraphs.append(f"Returns: {' '.join(body.split())}")
        else:
            items = (item.split(":", 1) for item in re.split(r"\n(?=    \S)", body))
            lines = (f"- `{name.strip()}`: {' '.join(text.split())}" for name, text in items)
            paragraphs.append("\n".join([f"{_SECTION_TITLES[title]}:\n", *lines]))
    return "\n\n".join(paragraphs)
