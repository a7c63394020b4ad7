"""Copying a conversation."""

from contextlib import AbstractContextManager
from typing import Self

from jp_review.core.errors import InvalidInputError
from jp_review.sources.interfaces.metadata import MetadataSource


class ForkableSource(MetadataSource):
    """Creates a copy of a conversation, in a format that supports it."""

    def create_fork(
        self, first: int | None, last: int | None, title: str | None
    ) -> AbstractContextManager[Self]:
        """Return a context manager that creates a copy, with the `first` and `last` turns.

        The copy accepts notes inside the block, and becomes visible to other programs on exit.
        If both counts are None, it has every turn. `title` replaces the original's title.
        """
        raise InvalidInputError("Only a conversation in a JP workspace can be forked.")
