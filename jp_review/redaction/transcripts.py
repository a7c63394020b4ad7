"""Redaction of a whole transcript."""

from collections.abc import Sequence
from typing import cast

from jp_review.core.exact_json import Json
from jp_review.redaction.redactor import RedactionPolicy, Redactor
from jp_review.transcript.tools import EditFacts
from jp_review.transcript.transcript import Transcript

# A user's pattern must not change what identifies or links entries.
_STRUCTURAL_KEYS = frozenset({"type", "event_id", "timestamp", "id", "metadata"})
_STRUCTURAL_METADATA = frozenset(
    {"subagent", "status", "continues", "aliases", "retention", "retains"}
)


def redact_transcript[T: Transcript](
    policy: RedactionPolicy, transcript: T, indexes: Sequence[int] | None = None
) -> tuple[T, Redactor]:
    """Redact the decoded entries of `transcript`, or only those at `indexes`.

    Returns:
        A transcript with the same entry IDs, which is the same object if it has no secret; and the
        redactor, for titles and notes that may repeat its secrets.
    """
    indexes = range(len(transcript)) if indexes is None else indexes
    if not policy.is_enabled:
        indexes = ()
    texts = {index: _extract_text_values(transcript.decode_entry(index).value) for index in indexes}
    facts = {
        index: {file: list(file_facts) for file, file_facts in by_file.items()}
        for index in indexes
        if (by_file := transcript.get_edit_facts(index))
    }
    redactor = Redactor(policy, [*texts.values(), *facts.values()])
    values = {
        index: _insert_text_values(transcript.decode_entry(index).value, redacted)
        for index, original in texts.items()
        if (redacted := redactor.redact_value(original)) is not original
    }
    entry_counts = redactor.counts.copy()
    redacted_facts = {index: redactor.redact_value(by_file) for index, by_file in facts.items()}
    # Do not count secrets in the edit facts, which repeat the entries and are never shared.
    redactor.counts = entry_counts
    if values or redacted_facts != facts:
        edit_facts = {
            index: {file: EditFacts(*fields) for file, fields in by_file.items()}
            for index, by_file in redacted_facts.items()
        }
        transcript = cast(T, transcript.with_values(values, edit_facts))
    return transcript, redactor


def _get_metadata(entry: dict[str, Json]) -> dict[str, Json]:
    metadata = entry.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def _extract_text_values(entry: dict[str, Json]) -> list[Json]:
    """Return the members of `entry` that can hold a secret, then those of its metadata."""
    return [
        *(value for key, value in entry.items() if key not in _STRUCTURAL_KEYS),
        *(value for key, value in _get_metadata(entry).items() if key not in _STRUCTURAL_METADATA),
    ]


def _insert_text_values(entry: dict[str, Json], values: list[Json]) -> dict[str, Json]:
    """Return `entry` with `values` in place of those that `_extract_text_values` gave."""
    remaining = iter(values)
    result = {
        key: old if key in _STRUCTURAL_KEYS else next(remaining) for key, old in entry.items()
    }
    if metadata := _get_metadata(entry):
        result["metadata"] = {
            key: old if key in _STRUCTURAL_METADATA else next(remaining)
            for key, old in metadata.items()
        }
    return result
