"""What an operation returns beside its value."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from jp_review.core.errors import ReviewError

Progress = Callable[[int, int], None]
"""Called with the number of conversations that are done, and their total."""


class WithWarnings[Value](NamedTuple):
    """A result, and a message for each thing that it leaves out. The front end shows those."""

    value: Value
    warnings: list[str]


@contextmanager
def attach_to_errors(warnings: list[str]) -> Iterator[list[str]]:
    """Yield `warnings`. If the block raises a `ReviewError`, its text ends with them."""
    try:
        yield warnings
    except ReviewError as error:
        error.args = ("\n".join([str(error), *warnings]),)
        raise
