"""JSON pointers (RFC 6901) and dotted paths."""

from collections.abc import Iterator

from jp_review.core.exact_json import Json


def iter_leaves(value: Json, pointer: str = "") -> Iterator[tuple[str, Json]]:
    """Yield the pointer and value of each scalar and empty container, in document order."""
    if isinstance(value, dict) and value:
        for key, child in value.items():
            yield from iter_leaves(child, f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}")
    elif isinstance(value, list) and value:
        for index, child in enumerate(value):
            yield from iter_leaves(child, f"{pointer}/{index}")
    else:
        yield pointer, value


def split_pointer(pointer: str) -> list[str]:
    """Return the unescaped reference tokens of `pointer`."""
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]


def get_nested(value: Json, *keys: str) -> Json:
    """Return `value[keys[0]][keys[1]]...`, or None if a key or an object is missing."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def get_field_value(value: Json, path: str) -> Json:
    """Return the value of the top-level key `path`, else that of the dotted path, else None."""
    if isinstance(value, dict) and path in value:
        return value[path]
    return get_nested(value, *path.split(".")) if "." in path else None
