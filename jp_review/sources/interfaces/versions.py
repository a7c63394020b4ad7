"""Relating a dataset row to the rows that it replaced or was replaced by."""

from typing import Self

from jp_review.sources.interfaces.metadata import MetadataSource


class VersionedSource(MetadataSource):
    """Finds the other versions of a conversation whose row was edited or rerun."""

    def is_replaced(self) -> bool:
        """Return whether its file still exists, and was last read without this conversation."""
        return False

    def find_replacement(self) -> Self | None:
        """Return the edited or rerun row that has replaced this conversation in its file."""
        return None

    def list_earlier_versions(self) -> list[Self]:
        """Return the annotated conversations that this one has replaced in its file."""
        return []
