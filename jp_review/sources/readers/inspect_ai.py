"""Reads Inspect's evaluation logs, JSON or zip. Each sample of each epoch is a conversation."""

import re
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from jp_review.core.exact_json import Json, dumps, to_text
from jp_review.core.pointers import get_nested
from jp_review.core.times import parse_iso_time
from jp_review.sources.readers.inspect_archive import MemberReader, open_archive
from jp_review.sources.readers.inspect_sample import InspectSample, SampleBuilder
from jp_review.sources.readers.log import Log, choose_title, sanitize_id
from jp_review.sources.readers.log_files import ZIP_MAGIC, LogRecord
from jp_review.sources.readers.reader import Reader
from jp_review.sources.readers.record_locator import (
    FileChangedError,
    RecordLocator,
    locate_records,
    split_nested_array,
)
from jp_review.sources.readers.run_labels import build_run_labels, get_file_stem
from jp_review.sources.readers.transcript_builder import TranscriptBuilder

AGENT = "inspect"

_SAMPLE_MEMBER = re.compile(r"samples/(.+)_epoch_([0-9]{1,9})(?:\.json|/sample\.json)")
_SUBAGENT_MARKER = re.compile(rb'"agent_span_id": ?"')
_MIN_MESSAGES_WITH_TOOL_RESULT = 3

ReadSample = Callable[[list[str]], Json]
"""Takes the list to which it adds any problems."""


class InspectReader(Reader):
    agent = AGENT
    file_suffixes = (".eval",)
    magic_number = ZIP_MAGIC

    def matches_record(self, value: Json) -> bool:
        return isinstance(get_nested(value, "eval"), dict) and "task" in value["eval"]

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        document = next(records)
        for position, sample in enumerate(split_nested_array(document, "samples")):
            locator = locate_records(path, [sample])
            read_sample = partial(_read_json_sample, locator)
            yield from _iter_sample_logs(
                path, document.value, sample.value, position, read_sample, locator.digest
            )

    def scan_binary_file(self, path: Path, problems: list[str]) -> Iterator[Log] | None:
        with open_archive(path) as archive:
            reader = MemberReader(path, archive, problems)
            header = reader.read_json("header.json") or reader.read_json("_journal/start.json")
        return _iter_archived_logs(path, header, problems) if self.matches_record(header) else None

    def is_bookkeeping_file(self, path: Path) -> bool:
        return path.name in ("logs.json", "listing.json", "eval-set.json")


def _read_json_sample(locator: RecordLocator, problems: list[str]) -> Json:
    return locator.read_value()


def _iter_archived_logs(path: Path, header: Json, problems: list[str]) -> Iterator[Log]:
    """Yield the logs of an archive from its summaries. Only samples with subagents are decoded."""
    with open_archive(path) as archive:
        names, reader = archive.namelist(), MemberReader(path, archive, problems)
        journal = (name for name in names if name.startswith("_journal/summaries/"))
        rows = reader.read_json("summaries.json") or [
            row for name in journal for row in reader.read_json(name) or ()
        ]
        summaries = {(to_text(row["id"]), row["epoch"]): row for row in rows}
        members = {(m[1], int(m[2])): m[0] for m in map(_SAMPLE_MEMBER.fullmatch, names) if m}
        for position, key in enumerate(sorted(members, key=_get_natural_sort_key)):
            summary = summaries.get(key, {"id": key[0], "epoch": key[1]})
            if (summary.get("message_count") or 0) >= _MIN_MESSAGES_WITH_TOOL_RESULT:
                reader = MemberReader(path, archive, [])
                if _SUBAGENT_MARKER.search(reader.read_bytes(members[key])):
                    summary = summary | {
                        "events": get_nested(reader.read_json(members[key]), "events")
                    }
            checksum = archive.getinfo(members[key]).CRC
            read_sample = partial(_read_archived_sample, path, members[key], checksum)
            # The checksum of a chunked sample does not cover its chunks.
            revision = None if members[key].endswith("/sample.json") else checksum
            yield from _iter_sample_logs(path, header, summary, position, read_sample, revision)


def _get_natural_sort_key(key: tuple[str, int]) -> tuple[int, str, int]:
    """Return a sort key for (sample ID, epoch) that orders numeric IDs by value."""
    return len(key[0]) if key[0].isdigit() else 0, *key


def _read_archived_sample(path: Path, name: str, checksum: int, problems: list[str]) -> Json:
    """Read member `name`; raise `FileChangedError` if its CRC is no longer `checksum`."""
    with open_archive(path) as archive:
        if name in archive.NameToInfo and checksum != archive.getinfo(name).CRC:
            raise FileChangedError.from_path(path)
        return MemberReader(path, archive, problems).read_sample(name)


def _iter_sample_logs(
    path: Path,
    header: Json,
    summary: Json,
    position: int,
    read_sample: ReadSample,
    revision: Hashable | None,
) -> Iterator[Log]:
    """Yield the log of a sample, then one for each agent that it used as a tool."""
    run, sample_id, epoch = header["eval"], to_text(summary["id"]), summary.get("epoch", 1)
    identity = [run.get("run_id"), run.get("task_id"), run.get("created"), sample_id, epoch]
    read_entries = partial(
        _read_entries, f"{path}, sample {sample_id}", run.get("model"), identity, read_sample
    )
    scores = summary.get("scores") or {}
    log = Log(
        _build_id(identity, None),
        AGENT,
        path,
        choose_title(f"{run['task']} · sample {sample_id} · epoch {epoch}"),
        partial(read_entries, None),
        revision=revision,
        last_active=parse_iso_time(run.get("created")) or 0,
        position=position,
        own_id=to_text(summary["uuid"]) if summary.get("uuid") else None,
        # Sample IDs are unique only within the task of an eval.
        labels=build_run_labels(get_file_stem(path), summary["id"])
        | {"eval": run["task"]}
        | {scorer: get_nested(score, "value") for scorer, score in scores.items()},
        run_path=path,
        read_original=partial(_encode_sample, read_sample),
    )
    yield log
    sample = InspectSample(summary)
    for span, call in sample.subagent_calls.items():
        yield replace(
            log,
            id=_build_id(identity, span),
            title=choose_title(f"{call.get('function')} · {log.title}"),
            read_entries=partial(read_entries, span),
            parent=_build_id(identity, sample.get_parent_span(span)),
            own_id=None,
            labels={},
            read_original=None,
        )


def _encode_sample(read_sample: ReadSample) -> bytes:
    """Return the JSON of a sample. An archive can store it in several members."""
    return dumps(read_sample([]))


def _build_id(identity: list[Json], span: str | None) -> str:
    return sanitize_id(AGENT, [*identity, span] if span else identity)


def _read_entries(
    location: str, model: Json, identity: list[Json], read_sample: ReadSample, span: str | None
) -> TranscriptBuilder:
    """Build the entries of the sample's solver, or of its subagent `span`."""
    builder = SampleBuilder()
    sample = InspectSample(read_sample(builder.problems))
    builder.set_model(None if span else model)
    builder.add_sample(sample, span, location, partial(_build_id, identity))
    return builder
