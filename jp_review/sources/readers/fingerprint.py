"""Digests of a row that has no ID of its own. They are part of the stored format."""

import hashlib
from collections.abc import Iterable, Mapping

from msgspec import Struct

from jp_review.core import exact_json
from jp_review.core.exact_json import Json
from jp_review.core.ids import compute_hashed_id

MESSAGE_DIGEST_BYTES = 6
_CONTENT_DIGEST_BYTES = 7
# Providers move this marker from message to message.
_IGNORED_KEYS = frozenset({"cache_control"})


class RowFingerprint(Struct, frozen=True, omit_defaults=True):
    """Digests that identify a run, independent of how its row is serialized."""

    messages: bytes
    """The digests of the messages, concatenated."""
    labels: dict[str, str] = {}
    """The digest of each outcome, such as a reward."""
    keys: dict[str, str] = {}
    """The digest of each column that says which run this is, such as `id`, `trial` or `model`."""
    attributes: str = ""
    """One digest of all other columns."""

    @property
    def message_count(self) -> int:
        return len(self.messages) // MESSAGE_DIGEST_BYTES

    def hash_messages(self, message_count: int | None = None) -> str:
        """Return one digest of all messages, or of the first `message_count`."""
        end = None if message_count is None else message_count * MESSAGE_DIGEST_BYTES
        return hashlib.sha256(self.messages[:end]).digest()[:_CONTENT_DIGEST_BYTES].hex()

    def is_extension_of(self, earlier: RowFingerprint) -> bool:
        """Return whether this row has all that `earlier` has, and more messages or an outcome."""
        has_more_messages = len(self.messages) > len(earlier.messages)
        has_more_labels = len(self.labels) > len(earlier.labels)
        return (has_more_messages or has_more_labels) and self.messages.startswith(earlier.messages)

    def list_message_digests(self) -> list[bytes]:
        starts = range(0, len(self.messages), MESSAGE_DIGEST_BYTES)
        return [self.messages[start : start + MESSAGE_DIGEST_BYTES] for start in starts]


def compute_fingerprint(
    messages: Iterable[Json],
    labels: Mapping[str, Json],
    keys: Mapping[str, Json],
    attributes: Json = None,
) -> RowFingerprint:
    digests = (hashlib.sha256(_encode_canonical(message)).digest() for message in messages)
    return RowFingerprint(
        b"".join(digest[:MESSAGE_DIGEST_BYTES] for digest in digests),
        hash_columns(labels),
        hash_columns(keys),
        compute_hashed_id(_encode_canonical(attributes)) if attributes else "",
    )


def hash_columns(columns: Mapping[str, Json]) -> dict[str, str]:
    """Return the digest of each value, leaving out empty ones."""
    return {
        name: compute_hashed_id(_encode_canonical(value))
        for name, value in columns.items()
        if value or value == 0
    }


def _encode_canonical(value: Json) -> bytes:
    return exact_json.dumps_canonical(_normalize_value(value))


def _normalize_value(value: Json) -> Json:
    """Return `value` without empty members and with 1.0 as 1: serializers differ in these."""
    if isinstance(value, dict):
        members = {
            key: child if type(child) is str else _normalize_value(child)
            for key, child in value.items()
            if child is not None and key not in _IGNORED_KEYS
        }
        return {key: child for key, child in members.items() if child or child == 0}
    if isinstance(value, list):
        return list(map(_normalize_value, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def compute_running_digests(identity: Json, steps: Iterable[Json]) -> list[str]:
    """Return the digest after each of `steps`, as stored format 2 named conversations."""
    running, digests = hashlib.sha256(exact_json.dumps_canonical(identity)), []
    for step in steps:
        running.update(exact_json.dumps_canonical(step))
        digests.append(running.digest()[:_CONTENT_DIGEST_BYTES].hex())
    return digests
