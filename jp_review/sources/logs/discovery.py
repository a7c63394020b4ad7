"""Discovers logs: a project's in the agents' directories, and those in user-supplied paths."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from jp_review.core import files
from jp_review.core.errors import ReviewError
from jp_review.core.text import format_count
from jp_review.project import Project
from jp_review.sources.log_directories import list_file_system_roots
from jp_review.sources.logs import origins
from jp_review.sources.logs.copied_history import HistoryIndex
from jp_review.sources.logs.file_identity import list_compression_variants, strip_compression_suffix
from jp_review.sources.logs.format_detection import (
    ScanResult,
    detect_logs,
    has_log_suffix,
    is_bookkeeping_file,
    is_data_file,
    iter_log_files,
)
from jp_review.sources.logs.row_binding import RowBinder
from jp_review.sources.logs.row_file import RowFile, RowLog
from jp_review.sources.logs.row_names import parse_row_name
from jp_review.sources.logs.snapshot_index import SnapshotIndex
from jp_review.sources.readers.log import Log
from jp_review.sources.readers.log_files import UnknownFormatError
from jp_review.sources.readers.reader import Reader, load_readers
from jp_review.sources.readers.run_labels import RunNameIndex

_FIRST_PAINT_FILE_LIMIT = 400
_UNKNOWN_FILE_EXAMPLE_COUNT = 3


class ScannedFile:
    """The conversations of one version of a file, before rows have their final IDs."""

    def __init__(self, path: Path, scan_result: ScanResult, *, is_complete: bool) -> None:
        self.path, self.scan_result, self.is_complete = path, scan_result, is_complete
        self.logs = scan_result.logs or []
        self.has_rows = any(log.fingerprint for log in self.logs[:1])
        self.bound_rows: tuple[object, dict[str, Log]] | None = None
        """The version of the snapshot index, and the rows by the IDs that it gave them."""

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "row_file"} | {
            "bound_rows": None
        }

    @cached_property
    def row_file(self) -> RowFile:
        return RowFile(self.path, self.logs if self.has_rows else [], is_complete=self.is_complete)


class LogFinder:
    """Lists a project's logs. A file is scanned again only when its signature has changed."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.snapshots = SnapshotIndex(project)
        self.problems: dict[Path, list[str]] = {}
        self.ids_by_path: dict[Path, set[str]] = {}
        """The conversation IDs that each file has contained."""
        self.replaced: dict[str, Path] = {}
        """The annotated runs that the files of the last `in_paths` no longer have."""
        self.superseded: dict[str, Log] = {}
        self.history_index = HistoryIndex()
        self.run_names = RunNameIndex()
        self._binder = RowBinder(project, self.snapshots, self._read_row_file)
        self._scan_cache: dict[Path, tuple[dict[str, files.FileSignature | None], ScannedFile]] = (
            project.scanned_files
        )
        journals = project.user_directories.data / "journal" / origins.LOGS_KEY
        self.note_roots = (
            (str(origins.get_private_root(project)), str(journals)),
            str(origins.get_shared_root(project)),
        )
        """The directories with a private snapshot or a journal for each log, and the shared one."""
        self._listed_rows: dict[RowFile, list[RowLog]] = {}
        self._is_project_file_cache: dict[Path, bool] = {}
        self._is_in_project_cache: dict[str, bool] = {}
        self._known_roots: list[Path] = []

    @property
    def readers(self) -> list[Reader]:
        return [reader for reader in load_readers() if self.project.is_agent_enabled(reader.agent)]

    def scan_file(self, path: Path, limit: int | None = None) -> ScannedFile:
        """Return the conversations in `path`: at most `limit`, unless all are cached."""
        signature = files.get_file_signature(path)
        if signature is None:
            self._scan_cache.pop(path, None)
            return ScannedFile(path, ScanResult([], []), is_complete=True)
        if (cached := self._scan_cache.get(path)) and files.are_unchanged(cached[0]):
            return cached[1]
        is_settled, result = signature.is_stable, detect_logs(path, limit, self.project.columns)
        result = result._replace(logs=result.logs and _deduplicate_ids(result.logs))
        is_complete = limit is None or len(result.logs or ()) < limit
        scanned = ScannedFile(path, result, is_complete=is_complete)
        if is_complete and is_settled and all(log.file_signature for log in scanned.logs):
            other_signatures = {**log.other_signatures for log in scanned.logs}
            self._scan_cache[path] = other_signatures | {str(path): signature}, scanned
        return scanned

    def _read_row_file(self, path: Path) -> RowFile | None:
        """Return the rows of the file `path`; None if it is missing or unreadable."""
        with suppress(ReviewError):
            if path.is_file():
                return self.scan_file(path).row_file
        return None

    def find_in_paths(self, paths: Sequence[Path], limit: int | None = None) -> list[Log]:
        """Return the logs in the files and directories `paths`, about `limit` from each.

        An unreadable file raises if it is in `paths`. One inside a directory is added to
        `problems`.
        """
        scanned: list[ScannedFile] = []
        for path in paths:
            if path.is_dir():
                scanned += self._scan_directory(path, limit)
            elif path.is_file():
                scanned.append(file := self.scan_file(path, limit))
                self.problems[path] = (
                    file.scan_result.problems if file.scan_result.logs is not None else []
                )
        scanned = _drop_compressed_copies(list({f.path.resolve(): f for f in scanned}.values()))
        self.snapshots.refresh_snapshots()
        binding = self._binder.bind_rows(
            [self._complete_scan(f).row_file for f in scanned if f.has_rows]
        )
        self.replaced, self._listed_rows = binding.replaced, {}
        for row in binding.logs:
            self._listed_rows.setdefault(row.file, []).append(row)
        named_logs = _select_latest(log for f in scanned if not f.has_rows for log in f.logs)
        return self._select_listed([*named_logs, *binding.logs])

    def _scan_directory(self, directory: Path, limit: int | None) -> list[ScannedFile]:
        """Scan the files below `directory`, and record in `problems` those that are skipped."""
        problems: list[str] = []
        paths = iter_log_files(directory, problems)
        scanned = list(_take_files(self._scan_files(paths, limit), limit))
        unknown_files = [
            str(file.path.relative_to(directory))
            for file in scanned
            if file.scan_result.logs is None
            and is_data_file(file.path)
            and not (self.problems[file.path] or is_bookkeeping_file(file.path))
        ]
        if unknown_files:
            examples = ", ".join(unknown_files[:_UNKNOWN_FILE_EXAMPLE_COUNT])
            examples += ", …" if len(unknown_files) > _UNKNOWN_FILE_EXAMPLE_COUNT else ""
            count = format_count(len(unknown_files), "file")
            problems.insert(0, f"{directory}: skipped {count} in no known format ({examples}).")
        self.problems[directory] = problems
        return scanned

    def _select_listed(self, logs: list[Log]) -> list[Log]:
        """Return `logs` with their parents set, omitting superseded logs that have no notes."""
        logs = _mark_superseded(_assign_parents(logs))
        self.superseded |= {log.id: log for log in logs if log.is_superseded}
        listed = [log for log in logs if not log.is_superseded or self.snapshots.find_run(log.id)]
        self.history_index.add_logs(listed)
        self.run_names.add_logs(listed)
        return self._index_ids(listed)

    def _complete_scan(self, file: ScannedFile) -> ScannedFile:
        """Return a full scan of `file` if it may have snapshots: binding them needs every row."""
        if file.is_complete or not self._binder.list_runs([file.row_file])[file.row_file]:
            return file
        return self.scan_file(file.path)

    def _index_ids[L: Log](self, logs: list[L]) -> list[L]:
        """Record in `ids_by_path` which files `logs` come from, and return `logs`."""
        for log in logs:
            for path in (log.path, *log.other_files):
                self.ids_by_path.setdefault(path, set()).add(log.id)
        return logs

    def _scan_files(self, paths: Iterable[Path], limit: int | None = None) -> Iterator[ScannedFile]:
        """Yield the scan of each of `paths`, and store errors in `problems` instead of raising."""
        for path in paths:
            try:
                file = self.scan_file(path, limit)
            except UnknownFormatError:
                file = ScannedFile(path, ScanResult(None, []), is_complete=True)
            except ReviewError as cause:
                file = ScannedFile(path, ScanResult(None, [cause.message]), is_complete=True)
            problems = file.scan_result.problems
            if file.scan_result.logs is None:
                problems = problems[:1] if has_log_suffix(path) else []
            self.problems[path] = problems
            yield file

    def find_project_logs(self, newest: int | None = None, named: str = "") -> list[Log]:
        """Return the project's logs from the agents' directories.

        `newest` limits the count for each agent. `named` is a conversation ID to look for.
        """
        if self._known_roots != (roots := self.project.roots):
            self._known_roots, self._is_project_file_cache, self._is_in_project_cache = (
                roots,
                {},
                {},
            )
        logs: list[Log] = []
        for reader in self.readers if self.project.directory else ():
            paths = [
                path
                for path in self.list_candidate_files(reader)
                if reader.may_contain_conversation(path, named)
            ]
            if newest is not None:
                paths = sorted(paths, key=_get_mtime, reverse=True)[:_FIRST_PAINT_FILE_LIMIT]
            project_files = filter(partial(self._is_project_file, reader), paths)
            for file in _take_files(self._scan_files(project_files), newest):
                logs += (
                    log
                    for log in file.logs
                    if not reader.is_multi_project
                    or self.is_in_project(log.working_directory or "")
                )
        return self.select_logs(logs)

    def select_logs(self, logs: Iterable[Log]) -> list[Log]:
        """Return those of `logs` to list, one for each ID, as the project's."""
        self.snapshots.refresh_if_changed()
        return self._select_listed(_select_latest(logs))

    @property
    def roots(self) -> list[Path]:
        return list_file_system_roots() if self.project.all_projects else self.project.roots

    def list_candidate_files(self, reader: Reader) -> list[Path]:
        """Return the files of `reader` that may belong to the project, before any is scanned."""
        with files.translate_os_errors("look for logs"):
            return list(
                reader.iter_candidate_files(
                    self.project.user_directories, self.roots, self.is_in_project
                )
            )

    def _is_project_file(self, reader: Reader, path: Path) -> bool:
        """Return whether the session in `path` started or ended inside the project."""
        if reader.is_multi_project or self.project.all_projects:
            return True
        if path not in self._is_project_file_cache:
            try:
                directory = reader.read_working_directory(path)
            except ReviewError:
                directory = None
            if directory is None:
                return False
            self._is_project_file_cache[path] = self.is_in_project(directory) or self.is_in_project(
                reader.read_last_working_directory(path) or ""
            )
        return self._is_project_file_cache[path]

    def is_foreign_file(self, path: Path) -> bool:
        """Return whether `path` is known to be the log of another project."""
        return self._is_project_file_cache.get(path) is False

    def is_in_project(self, directory: str) -> bool:
        """Return whether `directory` is absolute and, as given or resolved, in the project."""
        if self.project.all_projects:
            return True
        if directory not in self._is_in_project_cache:
            path, roots = Path(directory), list(map(_normalize_unicode, self.project.roots))
            self._is_in_project_cache[directory] = False
            with suppress(OSError, ValueError, RuntimeError):
                variants = map(_normalize_unicode, (path, path.resolve()))
                is_inside = any(s.is_relative_to(root) for s in variants for root in roots)
                self._is_in_project_cache[directory] = path.is_absolute() and is_inside
        return self._is_in_project_cache[directory]

    def _list_logs_by_id(self, path: Path) -> dict[str, Log]:
        """Return the conversations in `path` under their final IDs."""
        file = self.scan_file(path)
        if not file.has_rows:
            return {log.id: log for log in file.logs}
        if file.bound_rows is None:
            self.snapshots.refresh_if_changed(
                self._binder.list_runs([file.row_file])[file.row_file]
            )
        self.snapshots.refresh_if_changed()
        if file.bound_rows is None or file.bound_rows[0] is not self.snapshots.runs:
            binding = self._binder.bind_rows([file.row_file])
            logs = self._index_ids(binding.logs)
            file.bound_rows = self.snapshots.runs, {log.id: log for log in logs}
        return file.bound_rows[1]

    def find_current_log(
        self, conversation_id: str, path: Path, last_seen: Log | None
    ) -> Log | None:
        """Return the current log of `conversation_id`, from `path` or its new location."""
        for reader in load_readers(last_seen.agent) if last_seen else ():
            if last_seen and (log := reader.rescan_log(last_seen)):
                return log
        for variant in filter(Path.is_file, list_compression_variants(path)):
            logs = self._list_logs_by_id(variant)
            if log := logs.get(conversation_id) or self._find_changed_row(
                last_seen, variant, list(logs.values())
            ):
                return log
        moved_logs = (
            () if parse_row_name(conversation_id) else self.find_project_logs(named=conversation_id)
        )
        return next((log for log in moved_logs if log.id == conversation_id), None)

    def _find_changed_row(self, last_seen: Log | None, path: Path, logs: list[Log]) -> Log | None:
        """Return a row that has no snapshot under its old ID, after it grew or gained a column."""
        if not isinstance(last_seen, RowLog):
            return None
        # A listing of several files can bind a row that moved differently from this file alone.
        for log in logs[last_seen.row_index :][:1]:
            if log.fingerprint == last_seen.fingerprint:
                return replace(log, id=last_seen.id)
        if self.snapshots.find_run(last_seen.id):
            return None
        run = last_seen.file.table.build_row_identity(last_seen.row_index)
        table = self.scan_file(path).row_file.table
        for _, position in sorted(table.find_candidates(run, is_own_file=True)):
            if isinstance(log := logs[position], RowLog) and not log.is_annotated:
                return replace(log, id=last_seen.id)
        return None

    def find_replacement(self, name: str, path: Path) -> Log | None:
        """Return the row that is in `path` in place of the annotated run `name`."""
        with suppress(ReviewError):
            for spelling in filter(Path.is_file, list_compression_variants(path)):
                for log in self._list_logs_by_id(spelling).values():
                    if isinstance(log, RowLog) and name in log.earlier_versions:
                        return log
        return None

    def find_subagent(self, parent: Log, name: str) -> Log | None:
        """Return the log of the subagent of `parent` whose ID or relative path is `name`."""
        candidates = [parent.path, *parent.subagent_files]
        for reader in load_readers(parent.agent):
            candidates += reader.iter_subagent_files(parent.path, name)
        named_file = (parent.path.parent / name).resolve()
        for path in filter(Path.is_file, candidates):
            for log in self._list_logs_by_id(path).values():
                if log.id == name or log.path == named_file or self.matches_former_id(log, name):
                    return log
        return None

    def matches_former_id(self, log: Log, name: str) -> bool:
        """Return whether `name` is the name of a snapshot of `log`, or an earlier ID of its row."""
        if run := self.snapshots.find_run(name):
            return run is self.snapshots.find_run(log.id)
        parsed = parse_row_name(name) if isinstance(log, RowLog) else None
        return bool(
            parsed
            and isinstance(log, RowLog)
            and log.file.find_renamed_row(parsed) == log.row_index
        )

    def find_renamed_rows(self, name: str) -> list[Log]:
        """Return the rows of the last `in_paths` that had the ID `name`, which has no snapshot."""
        parsed = parse_row_name(name)
        matches = (
            (logs, parsed and file.find_renamed_row(parsed))
            for file, logs in self._listed_rows.items()
        )
        return [logs[index] for logs, index in matches if index is not None]


def _normalize_unicode(path: Path) -> Path:
    return Path(unicodedata.normalize("NFC", str(path)))


def _get_mtime(path: Path) -> int:
    signature = files.get_file_signature(path)
    return signature.mtime_ns if signature else 0


def _take_files(scanned: Iterable[ScannedFile], log_count: int | None) -> Iterator[ScannedFile]:
    """Yield files until they hold `log_count` conversations; for None, all of them."""
    total_count = 0
    for file in scanned:
        yield file
        total_count += len(file.logs)
        if log_count is not None and total_count >= log_count:
            return


def _deduplicate_ids(logs: list[Log]) -> list[Log]:
    """Return `logs` with a numeric suffix on each repetition of a native ID."""
    counts: Counter[str] = Counter()
    result = []
    for log in logs:
        counts[log.id] += log.fingerprint is None
        result.append(log if counts[log.id] < 2 else replace(log, id=f"{log.id}-{counts[log.id]}"))
    return result


def _drop_compressed_copies(scanned: list[ScannedFile]) -> list[ScannedFile]:
    """Omit each compressed file whose rows are a prefix of those of its uncompressed sibling."""
    first_by_name: dict[Path, ScannedFile] = {}
    copies = set()
    for file in sorted((f for f in scanned if f.has_rows), key=lambda f: len(f.path.name)):
        original = first_by_name.setdefault(strip_compression_suffix(file.path), file)
        rows = file.row_file.table.rows
        if original is not file and original.row_file.table.rows[: len(rows)] == rows:
            copies.add(file)
    return [file for file in scanned if file not in copies]


def _select_latest(logs: Iterable[Log]) -> list[Log]:
    """Keep one log for each ID: the last active, then the uncompressed, then the newest file."""

    def rank_log(log: Log) -> tuple[int, bool, int]:
        return log.last_active, log.path.suffix != ".zst", _get_mtime(log.path)

    latest_logs: dict[str, Log] = {}
    for log in logs:
        other = latest_logs.setdefault(log.id, log)
        if other is not log and rank_log(log) > rank_log(other):
            latest_logs[log.id] = log
    return list(latest_logs.values())


def _assign_parents(logs: list[Log]) -> list[Log]:
    """Return `logs`, with those that another log names in `subagent_files` as its children."""
    parents = {file: log for log in logs for file in log.subagent_files if file != log.path}
    return [
        _make_child(log, parents[log.path]) if log.path in parents and not log.parent else log
        for log in logs
    ]


def _mark_superseded(logs: list[Log]) -> list[Log]:
    """Return `logs`, with those under another log's `supersedes` as its superseded children."""
    runs = {path: log for log in logs for path in log.supersedes}

    def mark_log(log: Log) -> Log:
        run = next(filter(None, map(runs.get, (log.path, *log.path.parents))), None)
        is_subagent = log.agent == "atif" and log.parent is not None
        if run is None or run.path == log.path or is_subagent:
            return log
        return replace(_make_child(log, run), is_superseded=True)

    return list(map(mark_log, logs)) if runs else logs


def _make_child(log: Log, parent: Log) -> Log:
    """Return `log` as a child of `parent`, without labels: a trial's rewards are the parent's."""
    return replace(log, parent=parent.id, parent_file=parent.path, labels={})
