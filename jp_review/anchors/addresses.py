"""Addresses: how an annotation names its target."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from jp_review.core.exact_json import Json

NonEmptyString = Annotated[str, Meta(min_length=1)]


class Quote(Struct, frozen=True, omit_defaults=True, gc=False):
    exact: NonEmptyString
    prefix: str | None = None
    suffix: str | None = None


class Endpoint(Struct, frozen=True, omit_defaults=True, gc=False):
    """An entry, a string field of it, or a quote or point in that field."""

    entry: NonEmptyString
    pointer: str | None = None
    quote: Quote | None = None
    offset: Annotated[int, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        if self.pointer is None and (self.quote is not None or self.offset is not None):
            raise ValueError("a quote or an offset needs a pointer")


class Range(Struct, frozen=True):
    """The text from `start` to `end`, both inclusive, in transcript order."""

    start: Endpoint
    end: Endpoint


Address = Endpoint | Range


def parse_address(value: Json) -> Address:
    """Convert a stored JSON `value` to an address. Raises `msgspec.ValidationError`."""
    if isinstance(value, dict) and "start" in value:
        return msgspec.convert(value, Range)
    return msgspec.convert(value, Endpoint)


def get_endpoints(address: Address) -> tuple[Endpoint, ...]:
    """Return the start and end of a range, or else `address` alone."""
    return (address.start, address.end) if isinstance(address, Range) else (address,)


def get_quoted_text(address: Address | None) -> str | None:
    """Return the quote of `address`, or for a range the quotes of its two endpoints."""
    if isinstance(address, Range):
        return " … ".join(filter(None, map(get_quoted_text, get_endpoints(address)))) or None
    return address.quote.exact if address and address.quote else None
