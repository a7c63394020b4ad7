"""The errors that a user can cause or fix."""


class ReviewError(Exception):
    """Base of every error that jp-review raises on purpose. `hint` is the next step, if any."""

    failed_change: object = None
    """The change that caused the error, if several were saved together."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message}\n{hint}" if hint else message)
        self.message = message
        self.hint = hint


class NotFoundError(ReviewError):
    """No such workspace, conversation, entry, text, note or schema."""


class InvalidInputError(ReviewError):
    """Input that is malformed, ambiguous, too large or against its schema."""


class ConflictError(ReviewError):
    """Someone else changed or holds what the change was based on. Nothing was written."""


class StorageError(ReviewError):
    """A file could not be read or written."""


class UnresolvedError(NotFoundError):
    """An address does not resolve to a span of the transcript."""
