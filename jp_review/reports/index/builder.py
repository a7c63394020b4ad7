"""Builds the parts of conversations, in worker processes if there are many."""

import hashlib
import os
import sys
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import batched
from types import ModuleType
from typing import Literal, NamedTuple
lazy import multiprocessing
lazy from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
lazy from unittest.mock import patch

import msgspec

from jp_review import startup
from jp_review.core import files
from jp_review.core.errors import ReviewError
from jp_review.core.text import truncate_messages
from jp_review.project import Project
lazy from jp_review.reports.index.entries import TableRows, build_entry_rows
lazy from jp_review.reports.index.notes import build_note_rows
lazy from jp_review.reports.index.summary import build_summary
lazy from jp_review.reports.rows import RowBuilder
lazy from jp_review.sources import catalog
lazy from jp_review.sources.base import Source
lazy from jp_review.store.loader import list_note_paths
lazy from jp_review.store.note_store import NoteStore

type PartName = Literal["summary", "entries", "notes"]
type BuildJob = dict[PartName, bytes]
"""The parts to build of one conversation, with the checksums of the rows that are stored."""

_MAX_WORKER_COUNT = 8
_MIN_SAMPLE_SECONDS = 0.2
_MIN_POOL_SECONDS = 2.0
_BATCH_SECONDS = 0.05

_worker_sources: dict[str, Source] = {}


class BuiltPart(NamedTuple):
    signature: str | None
    summary: bytes
    rows: TableRows
    checksums: bytes
    other_files: tuple[str, ...]
    """The files that only reading shows it to depend on, such as the original of a fork."""
    path: str
    """The file with which it is deleted."""


@lru_cache(maxsize=4)
def describe_settings(project: Project) -> str:
    """Return what a summary depends on besides its files: the checks and the price list."""
    prices = find_spec("genai_prices")
    return ascii(
        (project.settings.checks, prices and files.get_file_signature(prices.origin or ""))
    )


def compute_signature(
    source: Source, part: PartName, other_files: Sequence[str] = ()
) -> str | None:
    """Return a digest of the inputs of `part`; None while a file is too new to be compared."""
    try:
        paths = [*other_files, *(list_note_paths(source) if part == "notes" else ())]
        revision = source.get_revision()
        paths += source.list_input_files() if revision is None else ()
        signatures = list(map(files.get_file_signature, paths))
        others = part == "summary" and (
            describe_settings(source.project),
            source.list_stored_subagents(),
        )
    except ReviewError:
        return None
    if not all(signature.is_stable for signature in signatures if signature):
        return None
    return hashlib.sha256(ascii((revision, paths, signatures, others)).encode()).hexdigest()


def build_parts(listed: Source, job: BuildJob) -> dict[PartName, BuiltPart]:
    """Return the parts in `job`. Those of an unreadable conversation have only an `error`."""
    source, parts = listed.copy_without_cache(), {}
    signatures = {part: compute_signature(source, part) for part in job}
    get_builder = cache(lambda: RowBuilder(source, source.read_transcript()))
    for part, old_checksums in job.items():
        summary: object
        rows: TableRows = {}
        checksums, others, paths, started = b"", tuple[str, ...](), [], time.time_ns()
        try:
            paths = list_note_paths(source) if part == "notes" else source.list_input_files()
            if part == "notes":
                state = NoteStore(source).load_state()
                summary, rows = build_note_rows(state, RowBuilder(source, state.transcript))
                others = tuple(source.project.get_schema_registry().external_signatures)
            elif part == "summary":
                (summary, rows), others = build_summary(get_builder()), get_builder().copied.files
            else:
                rows, checksums = build_entry_rows(get_builder(), old_checksums)
                summary, others = (
                    {"skipped": truncate_messages(get_builder().transcript.problems)},
                    get_builder().copied.files,
                )
        except ReviewError as cause:
            summary = {"error": cause.message}
        signature = compute_signature(source, part)
        if signature != signatures[part] or files.read_signatures(others, started) is None:
            signature = None
        elif others:
            signature = compute_signature(source, part, others)
        path = next(filter(os.path.exists, paths), "")
        parts[part] = BuiltPart(
            signature, msgspec.json.encode(summary), rows, checksums, others, path
        )
    return parts


def iter_built_batches(
    project: Project, jobs: Sequence[tuple[Source, BuildJob]]
) -> Generator[list[dict[PartName, BuiltPart]]]:
    """Yield the results of `jobs` in order, in batches that are each worth one transaction."""
    done_count, seconds, may_use_pool = 0, 0.0, (os.process_cpu_count() or 1) > 1
    while done_count < len(jobs):
        batch, started = [], time.monotonic()
        while done_count < len(jobs) and time.monotonic() - started < _BATCH_SECONDS:
            batch.append(build_parts(*jobs[done_count]))
            done_count += 1
        seconds += time.monotonic() - started
        yield batch
        remaining_seconds = seconds / done_count * (len(jobs) - done_count)
        if may_use_pool and seconds > _MIN_SAMPLE_SECONDS and remaining_seconds > _MIN_POOL_SECONDS:
            may_use_pool, batch_size = False, 1 + int(_BATCH_SECONDS * done_count / seconds)
            # This process builds whatever the pool does not.
            with suppress(BrokenExecutor, OSError, LookupError, NotImplementedError):
                for batch in _iter_pool_batches(project, jobs[done_count:], batch_size):
                    done_count += len(batch)
                    yield batch


def _iter_pool_batches(
    project: Project, jobs: Sequence[tuple[Source, BuildJob]], batch_size: int
) -> Iterator[list[dict[PartName, BuiltPart]]]:
    """Yield in order the results of `jobs`, which a new process pool builds."""
    worker_count = min(_MAX_WORKER_COUNT, os.process_cpu_count() or 1)
    batches = batched(((str(source.key), job) for source, job in jobs), batch_size, strict=False)
    # A worker must not run the user's script again, import from the current directory or print
    # over the app. Textual's `sys.stderr` has no descriptor to inherit.
    main_module, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        with (
            patch.dict(os.environ, PYTHONSAFEPATH="1", PYTHONWARNINGS="ignore"),
            patch("sys.stderr", sys.__stderr__),
        ):
            pool = ProcessPoolExecutor(
                worker_count, multiprocessing.get_context("spawn"), _start_worker, (project,)
            )
            results = pool.map(_build_batch, batches, buffersize=2 * worker_count)
    finally:
        sys.modules["__main__"] = main_module
    try:
        yield from results
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _start_worker(project: Project) -> None:
    """List the sources of `project` in a worker, and make the worker exit when its parent does."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    startup.configure_worker_process()
    _worker_sources.update(
        (str(source.key), source) for source in catalog.list_note_sources(project)
    )


def _build_batch(jobs: Sequence[tuple[str, BuildJob]]) -> list[dict[PartName, BuiltPart]]:
    return [build_parts(_worker_sources[key], job) for key, job in jobs]
