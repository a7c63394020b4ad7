"""The rows that the index holds of a transcript."""

import zlib
from array import array

import msgspec

from jp_review.core.exact_json import Json
from jp_review.core.matching import fold_name, fold_text
from jp_review.reports.rows import RowBuilder
from jp_review.transcript.corrections import get_correction
from jp_review.transcript.steps import ToolStep
from jp_review.transcript.summaries import format_entry_summary, summarize_entry

type TableRows = dict[str, list[tuple[object, ...]]]
"""Rows by table. The first value of a row is its index within the part."""


class IndexedEntry(msgspec.Struct, gc=False):
    """The keys of a `contents.record` that a hit needs. The others are columns of `events`."""

    position: int
    event_id: str
    turn: int
    timestamp: str | None
    tool: str | None
    title: str
    """For an entry of a step, the summary of the step."""
    detail: str
    step: int | None
    fields: dict[str, str] = {}
    """The searchable text, by pointer."""


def build_entry_rows(builder: RowBuilder, checksums: bytes) -> tuple[TableRows, bytes]:
    """Return the rows that differ from `checksums`, and the checksums of all rows."""
    transcript, old_checksums, new_checksums = builder.transcript, array("I", checksums), array("I")
    rows: TableRows = {"entries": [], "folded_texts": [], "contents": []}
    descriptions: dict[ToolStep, tuple[str, ...]] = {}
    for index, kind in enumerate(transcript.kinds):
        record, step = builder.build_event_row(index), builder.get_step(index)
        fields, is_copied = transcript.get_searchable_fields(index), index in builder.copied.entries
        if step is None:
            entry = summarize_entry(transcript, index)
            record |= {
                "title": " · ".join(filter(None, entry[:2])),
                "detail": entry.detail,
                "step": None,
            }
            names = [fold_name(record["tool"] or ""), "", ""]
            outcome: tuple[Json, ...] = None, None, None, record["failed"]
        else:
            title, *names = descriptions.get(step) or descriptions.setdefault(
                step, _describe_step(step)
            )
            record |= {"title": title, "detail": "", "step": step.call}
            outcome = step.call, step.result, step.status_entry, step.has_failed
        is_in_step = kind in ("call", "result") or bool(transcript.get_logged_status(index))
        columns = (
            index, kind, transcript.get_instant(index), is_copied, is_in_step, *outcome,
            get_correction(transcript, index), fold_name(record["model"] or ""), *names,
        )  # fmt: skip
        encoded = msgspec.json.encode(record), msgspec.json.encode(fields)
        new_checksums.append(zlib.crc32(b"".join((msgspec.json.encode(columns), *encoded))))
        if old_checksums[index : index + 1] != new_checksums[-1:]:
            rows["entries"].append(columns)
            rows["folded_texts"].append((index, fold_for_index(*fields.values())))
            rows["contents"].append((index, *encoded))
    return rows, new_checksums.tobytes()


def _describe_step(step: ToolStep) -> tuple[str, ...]:
    """Return the summary of `step`, and its folded tool name, files and command."""
    # Each part of a tool's name is a word, as `test` is in `cargo_test`.
    words = f" {step.name.replace('_', ' ')}" if step.command_or_tool == step.name else ""
    names = (
        fold_name(step.name),
        fold_for_index(*step.files),
        fold_text(step.command_or_tool + words),
    )
    return format_entry_summary(step.transcript, step.call), *names


def fold_for_index(*texts: str) -> str:
    """Return `texts` folded, a line each, and without NUL, at which SQLite's GLOB would stop."""
    return "\n".join(map(fold_text, texts)).replace("\0", " ")
