"""Reads the Agent Trajectory Interchange Format (ATIF), which Harbor writes."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from jp_review.core import files
from jp_review.core.exact_json import Json, dumps, to_text
from jp_review.core.pointers import get_nested
from jp_review.core.times import parse_iso_time
from jp_review.sources.readers import atif_v2, harbor_trial, log_files
from jp_review.sources.readers.atif_steps import Document, TrajectoryBuilder, list_results
from jp_review.sources.readers.attributes import omit_empty_values, omit_keys
from jp_review.sources.readers.fingerprint import (
    RowFingerprint,
    compute_fingerprint,
    compute_running_digests,
)
from jp_review.sources.readers.log import Log, build_content_name, choose_title
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.message_parts import extract_text
from jp_review.sources.readers.reader import Reader
from jp_review.sources.readers.record_locator import (
    RecordLocator,
    locate_records,
    split_nested_array,
)
from jp_review.sources.readers.run_labels import build_run_labels, decode_name, get_file_stem
from jp_review.sources.readers.transcript_builder import TranscriptBuilder

AGENT = "atif"

_IDENTITY_KEYS = ("session_id", "trajectory_id")
_CONTENT_KEYS = ("source", "timestamp", "message", "tool_calls", "observation")
_STRUCTURAL_KEYS = (
    "schema_version", "steps", "subagent_trajectories", "continued_trajectory_ref", "is_delegated",
)  # fmt: skip
# The other fields of an agent are its configuration.
_AGENT_KEYS = ("name", "version", "model_name")


class AtifReader(Reader):
    agent = AGENT

    def matches_record(self, value: Json) -> bool:
        return str(get_nested(value, "schema_version")).startswith("ATIF-v") or atif_v2.is_header(
            value
        )

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        first = next(records)
        records, is_v2 = chain([first], records), atif_v2.is_header(first.value)
        if is_v2:
            values = (record.value for record in records)
            records = map(LogRecord, atif_v2.convert_records(path, values, problems))
        for record in records:
            yield from _iter_trajectory_logs(path, record, None, problems, is_v2=is_v2)

    def is_bookkeeping_file(self, path: Path) -> bool:
        return harbor_trial.is_bookkeeping_file(path)


def _iter_trajectory_logs(
    path: Path, record: LogRecord, parent: str | None, problems: list[str], *, is_v2: bool
) -> Iterator[Log]:
    """Yield the log of the trajectory in `record`, then those of its embedded subagents."""
    document = record.value
    if not document["steps"]:
        return
    continuations = _read_continuations(path, document, problems)
    parts = {path: record} | {file: part for file, part in continuations.items() if part}
    locators = [locate_records(file, [part]) for file, part in parts.items()]
    steps = [step for part in parts.values() for step in part.value["steps"]]
    is_trial = parent is None and harbor_trial.is_trial_trajectory(path)
    rewards = {} if parent else harbor_trial.read_rewards(path)
    fingerprint = _compute_document_fingerprint(document, rewards, is_v2=is_v2)
    original_steps = (step for step in steps if not get_nested(step, "is_copied_context"))
    prompts = (
        extract_text(step.get("message"))
        for step in original_steps
        if get_nested(step, "source") == "user"
    )
    subagent_files = (
        _resolve_file(path, get_nested(reference, "trajectory_path"))
        for step in steps
        for result in list_results(step)
        for reference in get_nested(result, "subagent_trajectory_ref") or ()
    )
    # Harbor's prompts all start alike, but it names each trial's directory after the task.
    trial_name = path.parent.parent.name if is_trial else None
    run_path, run_labels = _find_run(path, is_trial=is_trial)
    has_labels = parent is None and (is_trial or not _has_trial_trajectory(path))
    result_files = [*harbor_trial.list_reward_files(path)]
    result_files += harbor_trial.list_result_files(path) if is_trial else ()
    log = Log(
        build_content_name(AGENT, fingerprint),
        AGENT,
        path,
        choose_title(trial_name, next(prompts, None), get_nested(document, "agent", "name")),
        partial(
            _read_entries, locators, has_parent=parent is not None, is_trial=is_trial, is_v2=is_v2
        ),
        revision=(
            *(locator.digest for locator in locators),
            *map(files.get_file_signature, result_files),
        ),
        last_active=parse_iso_time(get_nested(steps[-1], "timestamp")) or 0,
        parent=parent,
        own_id=to_text(document.get("trajectory_id") or document.get("session_id") or "") or None,
        labels=run_labels | rewards if has_labels else {},
        run_path=run_path,
        read_original=None if is_v2 else partial(_encode_trajectory, locators),
        fingerprint=fingerprint,
        compute_format_2_digests=partial(_compute_format_2_digests, locators[0]),
        subagent_files=tuple(filter(None, subagent_files)),
        other_files=(*continuations, *result_files),
        supersedes=(*continuations, *([path.parent] if is_trial else [])),
    )
    yield log
    for child in split_nested_array(record, "subagent_trajectories"):
        yield from _iter_trajectory_logs(path, child, log.id, problems, is_v2=is_v2)


def _encode_trajectory(locators: list[RecordLocator]) -> bytes:
    """Return the JSON of a trajectory. Continuations are merged in, with renumbered steps."""
    if len(locators) == 1:
        return locators[0].read_value_bytes()
    parts = [locator.read_value() for locator in locators]
    steps = [
        step | {"step_id": number} if isinstance(step, dict) else step
        for number, step in enumerate((*part["steps"] for part in parts), 1)
    ]
    # The totals of a continuation include those of the earlier parts.
    document = {**omit_keys(part, ("continued_trajectory_ref",)) for part in parts}
    if subagents := [*(part.get("subagent_trajectories") or ()) for part in parts]:
        document["subagent_trajectories"] = subagents
    return dumps(document | {"steps": steps})


def _find_run(path: Path, *, is_trial: bool) -> tuple[Path, dict[str, Json]]:
    """Return the job of the trial of `path`, else `path` itself; and the labels of that run."""
    if not is_trial:
        return path, build_run_labels(get_file_stem(path))
    job_directory = path.parent.parent.parent
    task = harbor_trial.read_task_name(path)
    return job_directory, build_run_labels(decode_name(job_directory.name), task)


def _has_trial_trajectory(path: Path) -> bool:
    """Return whether `path` is in an `agent` directory that has a trial's main trajectory."""
    siblings = path.parent.iterdir() if path.parent.name == "agent" else ()
    return any(map(harbor_trial.is_trial_trajectory, siblings))


def _read_continuations(
    path: Path, document: Document, problems: list[str]
) -> dict[Path, LogRecord | None]:
    """Return the files that continue `document`, in order; with None for an unreadable one."""
    continuations: dict[Path, LogRecord | None] = {}
    while name := document.get("continued_trajectory_ref"):
        file = _resolve_file(path, name)
        if file == path or file in continuations:
            break
        record = (
            next(log_files.iter_records(file, problems), None) if file and file.is_file() else None
        )
        if record and not isinstance(get_nested(record.value, "steps"), list):
            record = None
        if file:
            continuations[file] = record
        if record is None:
            problems.append(f"{path} continues in {to_text(name)}, which cannot be read.")
            break
        document = record.value
    return continuations


def _list_step_contents(document: Document) -> list[list[Json]]:
    """Return the values of `_CONTENT_KEYS` in each step, for the fingerprint."""
    return [[get_nested(step, key) for key in _CONTENT_KEYS] for step in document["steps"]]


def _compute_document_fingerprint(
    document: Document, labels: dict[str, Json], *, is_v2: bool
) -> RowFingerprint:
    """Return the fingerprint of `document`. A `session_id` is not unique, so it is only a key."""
    contents: list[Json] = _list_step_contents(document)
    if is_v2:
        # A stream writes a step before its results, which must then count as growth.
        contents = [
            part for *step, observation in contents for part in (step, *observation["results"])
        ]
    return compute_fingerprint(contents, labels, {key: document.get(key) for key in _IDENTITY_KEYS})


def _compute_format_2_digests(locator: RecordLocator) -> list[str]:
    """Return the digests from which stored format 2 built the trajectory's IDs."""
    document = locator.read_value()
    identity = [document.get(key) for key in _IDENTITY_KEYS]
    return compute_running_digests(identity, _list_step_contents(document))


def _resolve_file(path: Path, name: Json) -> Path | None:
    """Resolve `name` beside `path`. Return None if it is outside that directory."""
    if not isinstance(name, str) or "\0" in name:
        return None
    file = (path.parent / name).resolve()
    return file if file.is_relative_to(path.parent) else None


def _read_entries(
    locators: list[RecordLocator], *, has_parent: bool, is_trial: bool, is_v2: bool
) -> TranscriptBuilder:
    """Build the entries of a trajectory, `locators[0]`, and of its continuations."""
    path, parts = locators[0].path, [locator.read_value() for locator in locators]
    subagent_ids = {
        to_text(child.get("trajectory_id")): build_content_name(
            AGENT, _compute_document_fingerprint(child, {}, is_v2=is_v2)
        )
        for child in parts[0].get("subagent_trajectories") or ()
    }
    is_delegated = has_parent and parts[0].get("is_delegated", True)
    builder = TrajectoryBuilder(subagent_ids, is_delegated=is_delegated)
    for part_index, part in enumerate(parts):
        builder.add_document(part, part_index, str(path))
    attributes = harbor_trial.read_attributes(path, builder.problems) if is_trial else {}
    # The totals of a continuation include those of the earlier parts.
    attributes |= {**omit_empty_values(omit_keys(part, _STRUCTURAL_KEYS)) for part in parts}
    agent = {key: get_nested(parts[0], "agent", key) for key in _AGENT_KEYS}
    builder.prepend_attributes(attributes | {"agent": omit_empty_values(agent)}, str(path))
    return builder
