"""The entry that readers produce, and its JSON form in snapshots."""

from typing import Literal, Self

from jp_review.core.exact_json import Json, to_text
from jp_review.transcript.entries import EntryHead

Retention = Literal["removed", "reformatted"]

COPIED_SOURCE = "copied"
"""The `source` of context that a subagent or a continuation repeats from its parent."""

# The attributes that are stored under `metadata`, by their stored key.
_TEXT_METADATA_KEYS = ("model", "subagent", "status", "continues", "retention", "sent_text")


class LogEntry(EntryHead, gc=False):
    """An entry that a reader made. Later records can still change its metadata."""

    fields: dict[str, Json] = {}  # noqa: RUF012 - msgspec copies it
    model: str | None = None
    is_abandoned: bool = False
    subagent: str | None = None
    status: str | None = None
    """`declined`, `cancelled` or `failed`, where neither `is_error` nor the text says so."""
    continues: str | None = None
    """For a poll or a late notification: the ID of the call entry that started the command."""
    is_unsent: bool = False
    """Whether the program showed it to the user alone, and not to the model."""
    sent_text: str | None = None
    """What the model was sent, where that is not the text that is shown."""
    retains: tuple[str, ...] | None = None
    """For a summary of the history: the IDs of the entries that stay in the model's context."""
    aliases: tuple[str, ...] = ()
    """Other IDs under which a note or link can name this entry's text."""
    retention: str | None = None
    """A `Retention`, if only a snapshot has this entry: it was `removed` from the log, or it is
    how stored format 2 read text that is now `reformatted`."""
    message_number: int | None = None
    """The 1-based position of its message in the list of a row, sample or trajectory."""
    duration: float | None = None
    """For a call: the seconds for which its tool ran, if the log measured that."""

    @property
    def response_kind(self) -> str:
        """The name of the first field of a chat response, or "" for any other entry."""
        return next(iter(self.fields), "") if self.type == "chat_response" else ""

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """The key that matches an entry across reloads: only its ID, as many logs have no times."""
        return "", "", self.event_id, ""

    @property
    def stored_text(self) -> object:
        """All the text that a snapshot holds of this entry."""
        return self.fields, self.sent_text

    def to_json(self) -> dict[str, Json]:
        envelope = {"timestamp": self.timestamp, "id": self.id, "name": self.name}
        value = {"event_id": self.event_id, "type": self.type}
        value |= {key: part for key, part in envelope.items() if part is not None} | self.fields
        if self.type == "tool_call_response":
            value["is_error"] = self.is_error
        metadata = {key: getattr(self, key) for key in _TEXT_METADATA_KEYS}
        metadata |= {
            "abandoned": self.is_abandoned,
            "unsent": self.is_unsent,
            "aliases": list(self.aliases),
            "message": self.message_number,
        }
        metadata = {key: item for key, item in metadata.items() if item}
        if self.retains is not None:
            metadata["retains"] = list(self.retains)
        if self.duration is not None:
            metadata["duration"] = self.duration
        if metadata:
            value["metadata"] = metadata
        return value

    @classmethod
    def from_json(cls, value: dict[str, Json]) -> Self:
        fields = dict(value)
        metadata = fields.pop("metadata", {})
        entry = cls(
            to_text(fields.pop("type")),
            fields.pop("timestamp", None),
            to_text(fields.pop("event_id")),
            fields.pop("id", None),
            fields.pop("name", None),
            fields.pop("is_error", False),
            fields=fields,
            is_abandoned=bool(metadata.get("abandoned")),
            is_unsent=bool(metadata.get("unsent")),
            retains=tuple(map(to_text, metadata["retains"])) if "retains" in metadata else None,
            aliases=tuple(map(to_text, metadata.get("aliases", ()))),
            message_number=number if type(number := metadata.get("message")) is int else None,
            duration=seconds if type(seconds := metadata.get("duration")) in (int, float) else None,
        )
        for key in _TEXT_METADATA_KEYS:
            setattr(entry, key, get_nonempty_text(metadata.get(key)))
        return entry


def get_nonempty_text(value: Json) -> str | None:
    """Return `value` if it is a string other than "", else None."""
    return value if isinstance(value, str) and value else None
