"""`jp://` links: an address as one line of text."""

import base64
import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote as percent_encode
from urllib.parse import unquote

import msgspec

from jp_review.anchors.addresses import Address, Endpoint, Quote, Range, get_endpoints
from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError
from jp_review.core.text import format_single_line

_LINK = re.compile(r"jp://([^/?#\s]+)/?(?:\?[^#]*)?(?:#([^\ud800-\udfff]*))?")
_ENDPOINT = re.compile(r"([^@:]+)(?:@([^:]*)(?::(.+))?)?")
_SELECTOR = re.compile(r"([tps])=([\w-]*)|o=([0-9]{1,18})", re.ASCII)
_QUOTE_FIELDS_BY_SELECTOR = {"t": "exact", "p": "prefix", "s": "suffix"}


class Link(NamedTuple):
    conversation: str
    address: Address | None = None

    def __str__(self) -> str:
        if self.address is None:
            return f"jp://{self.conversation}"
        return (
            f"jp://{self.conversation}#"
            f"{'..'.join(map(_format_endpoint, get_endpoints(self.address)))}"
        )


def extract_conversation_name(name: str) -> str:
    """Return the conversation part of a `jp://` link, or `name` itself if it is not a link."""
    return re.split("[/?#]", name.removeprefix("jp://"))[0] if name.startswith("jp://") else name


def parse_link(text: str) -> Link:
    """Parse a `jp://` link, or raise `InvalidInputError` with the reason."""
    try:
        match = _LINK.fullmatch(text.strip())
        if match is None:
            raise ValueError("it should start like jp://jp-c17013123456")
        ends = [_parse_endpoint(part) for part in match[2].split("..")] if match[2] else []
        if len(ends) > 2:
            raise ValueError("a range has two ends")
    except ValueError as cause:
        reason = (
            exact_json.describe_msgspec_error(cause)
            if isinstance(cause, msgspec.ValidationError)
            else cause
        )
        raise InvalidInputError(
            f"{format_single_line(text, 80)} is not a valid link: {reason}."
        ) from None
    address = Range(start=ends[0], end=ends[1]) if len(ends) == 2 else next(iter(ends), None)
    return Link(match[1], address)


def _format_endpoint(endpoint: Endpoint) -> str:
    text = _escape_component(endpoint.entry)
    if endpoint.pointer is not None:
        text += f"@{_escape_component(endpoint.pointer)}"
    selectors = [
        f"{key}={base64.urlsafe_b64encode(part.encode()).decode().rstrip('=')}"
        for key, name in _QUOTE_FIELDS_BY_SELECTOR.items()
        if (part := getattr(endpoint.quote, name, None)) is not None
    ]
    if endpoint.offset is not None:
        selectors.append(f"o={endpoint.offset}")
    return f"{text}:{';'.join(selectors)}" if selectors else text


@lru_cache(maxsize=256)
def _escape_component(text: str) -> str:
    return percent_encode(text, safe="/").replace(".", "%2E")


def _parse_endpoint(text: str) -> Endpoint:
    match = _ENDPOINT.fullmatch(text)
    if match is None:
        raise ValueError("an endpoint is ENTRY, ENTRY@POINTER or ENTRY@POINTER:SELECTORS")
    entry, pointer, selectors = match.groups()
    quote: dict[str, str] = {}
    offset = None
    for part in selectors.split(";") if selectors else ():
        selector = _SELECTOR.fullmatch(part)
        if selector is None:
            raise ValueError("a selector is t=, p= or s= with base64url, or o= with a number")
        if selector[3]:
            offset = int(selector[3])
        else:
            quote[_QUOTE_FIELDS_BY_SELECTOR[selector[1]]] = _decode_base64url(selector[2])
    return Endpoint(
        entry=unquote(entry, errors="strict"),
        pointer=None if pointer is None else unquote(pointer, errors="strict"),
        quote=msgspec.convert(quote, Quote) if quote else None,
        offset=offset,
    )


def _decode_base64url(text: str) -> str:
    try:
        return base64.urlsafe_b64decode(text + "==").decode()
    except ValueError:
        raise ValueError("its quote is cut off or damaged") from None
