"""Reads a log again when it changes. Of an append-only log, only the new lines are read."""

import sys
import time
from pathlib import Path
from typing import NamedTuple

from jp_review.core import files
from jp_review.core.errors import InvalidInputError
from jp_review.sources.readers import log_files
from jp_review.sources.readers.log import Log
from jp_review.sources.readers.log_transcript import LogTranscript
from jp_review.sources.readers.transcript_builder import SCHEMA_ERRORS, TranscriptBuilder

_TAIL_BYTES = 256
# After this long, an incomplete last line is reported as truncated.
_MAX_WRITE_SECONDS = 60


class _ReadPosition(NamedTuple):
    """The end of the last line that was read. `last_bytes` detect a rewritten file."""

    offset: int = 0
    line_number: int = 0
    last_bytes: bytes = b""


class IncrementalReader:
    """Keeps the transcript of one conversation up to date with its log."""

    def __init__(self) -> None:
        self._log: Log | None = None
        self._file_signature: files.FileSignature | None = None
        self._builder, self._position = TranscriptBuilder(), _ReadPosition()
        self._is_up_to_date = False
        self._truncation_warning: str | None = None
        self.transcript: LogTranscript | None = None
        """The result of the last read. It is kept if the file is deleted."""

    def read_log(self, log: Log, min_entry_count: int = sys.maxsize) -> bool:
        """Update `transcript` from `log`, and return whether the end of the log was reached.

        An append-only log is read only until there are `min_entry_count` entries.
        """
        if not log.is_append_only:
            if not _is_same_revision(log, self._log):
                self._log, self.transcript = log, _read_transcript(log)
            return True
        signature = files.get_file_signature(log.path)
        if signature == self._file_signature and self._is_up_to_date:
            return True
        is_settled = signature is not None and signature.is_stable
        if not self._has_only_grown(log, signature):
            self._builder, self._position, self.transcript = (
                log.read_entries(),
                _ReadPosition(),
                None,
            )
            for segment in log.earlier_segments:
                self._read_new_lines(segment, sys.maxsize)
                self._position = _ReadPosition()
        self._log, self._file_signature, previous_position = log, signature, self._position
        self._is_up_to_date = False
        is_complete = self._read_new_lines(log.path, min_entry_count)
        self._is_up_to_date = is_complete and is_settled
        if self.transcript is None or self._position != previous_position:
            self.transcript = self._builder.build_transcript(log.agent, log.working_directory)
            self.transcript.problems = [
                *self.transcript.problems,
                *filter(None, [self._truncation_warning]),
            ]
        return is_complete

    def _has_only_grown(self, log: Log, signature: files.FileSignature | None) -> bool:
        """Return whether the file was only appended to since the last read."""
        previous, position = self._file_signature, self._position
        if previous is None or signature is None or previous.inode != signature.inode:
            return False
        if signature.size <= previous.size and (signature.size, signature.mtime_ns) != (
            previous.size,
            previous.mtime_ns,
        ):
            return False
        with log_files.open_log(log.path) as file:
            file.seek_to(position.offset - len(position.last_bytes))
            return file.read_bytes(len(position.last_bytes)) == position.last_bytes

    def _read_new_lines(self, path: Path, min_entry_count: int) -> bool:
        """Feed the unread lines of `path` to the builder. Return False if it stopped early."""
        builder, path_text = self._builder, str(path)
        self._truncation_warning = None
        with log_files.open_log(path) as file:
            file.seek_to(self._position.offset)
            for line in file.iter_lines():
                if len(builder.entries) >= min_entry_count:
                    return False
                # The previous line may have been read before its line break was written.
                line_number = self._position.line_number + (self._position.last_bytes[-1:] in b"\n")
                if not log_files.is_complete_line(line):
                    is_abandoned = time.time() - path.stat().st_mtime > _MAX_WRITE_SECONDS
                    self._truncation_warning = (
                        log_files.describe_truncated_line(path, line_number)
                        if is_abandoned
                        else None
                    )
                    break
                location = f"{path_text}, line {line_number}"
                for record in log_files.decode_records(line, location, builder.problems):
                    try:
                        builder.consume_record(record)
                    except SCHEMA_ERRORS as cause:
                        builder.add_malformed_record(record, location, cause)
                self._position = _ReadPosition(file.position, line_number, line[-_TAIL_BYTES:])
        return True


def _is_same_revision(log: Log, previous: Log | None) -> bool:
    """Compare path, position and revision; a log without a revision equals only itself."""
    if previous is None or log.revision is None:
        return log is previous
    # Warnings name the path and the position.
    is_same_location = (log.path, log.position) == (previous.path, previous.position)
    return is_same_location and log.revision == previous.revision


def _read_transcript(log: Log) -> LogTranscript:
    try:
        return log.read_entries().build_transcript(log.agent, log.working_directory)
    except SCHEMA_ERRORS as cause:
        raise InvalidInputError(f"{log.path} has an unexpected shape ({cause!r}).") from None
