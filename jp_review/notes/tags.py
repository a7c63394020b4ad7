"""Tags: names in a note's data that group it with others."""

import unicodedata
from collections.abc import Collection

from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json
from jp_review.core.pointers import get_nested
from jp_review.core.text import escape_control_characters, format_single_line
from jp_review.schemas.schema import TAGS_FIELD

NO_TAG = "none"
"""The filter value that selects untagged notes."""

RESOLVED_TAG = "resolved"
"""The tag of a note that needs no further action. Exports for an agent omit such notes."""

_MAX_TAG_LENGTH = 100


def extract_tags(data: Json) -> list[str]:
    """Return the distinct string items of `data.tags`, in order."""
    stored = get_nested(data, TAGS_FIELD)
    names = (tag for tag in stored if isinstance(tag, str)) if isinstance(stored, list) else ()
    return list(dict.fromkeys(names))


def parse_tag_name(text: str) -> str:
    """Return `text` normalized as a new tag. Raise `InvalidInputError` if it is not a valid one."""
    name = _normalize_tag(text)
    if not name or len(name) > _MAX_TAG_LENGTH or escape_control_characters(name) != name:
        raise InvalidInputError(
            f"A tag is 1 to {_MAX_TAG_LENGTH} printable characters: “{format_single_line(text)}”."
        )
    if name.lower() == NO_TAG:
        raise InvalidInputError(f"“{NO_TAG}” cannot be a tag: in a filter, it means having none.")
    return name


def _normalize_tag(text: str) -> str:
    """Remove a leading `#`, collapse whitespace and apply NFC."""
    return unicodedata.normalize("NFC", " ".join(text.strip().removeprefix("#").split()))


def get_tag_spellings(text: str) -> set[str]:
    """Return the stored tags that `text` matches. A script may have stored an unnormalized one."""
    return {text, _normalize_tag(text)}


def has_tag(tags: Collection[str], name: str) -> bool:
    """Return whether `tags` contains `name`, or is empty if `name` is `NO_TAG`."""
    return not tags if name == NO_TAG else not get_tag_spellings(name).isdisjoint(tags)


def replace_tag(data: dict[str, Json], old: str | None, new: str | None) -> dict[str, Json]:
    """Return `data` with the tag `old` replaced by `new`, or `data` itself if nothing changes.

    If `old` is None, `new` is added. If `new` is None, `old` is removed.
    """
    tags = extract_tags(data)
    replaced = (
        [*tags, new]
        if old is None
        else [new if tag in get_tag_spellings(old) else tag for tag in tags]
    )
    new_tags = list(dict.fromkeys(filter(None, replaced)))
    if new_tags == tags:
        return data
    return (
        data | {TAGS_FIELD: new_tags}
        if new_tags
        else {k: v for k, v in data.items() if k != TAGS_FIELD}
    )
