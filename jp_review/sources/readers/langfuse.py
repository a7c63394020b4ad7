"""Reads Langfuse traces: downloads, API responses, and exported rows of observations."""

from collections.abc import Iterator
from pathlib import Path

from jp_review.core.exact_json import Json
from jp_review.sources.readers.log import Log
from jp_review.sources.readers.log_files import LogRecord
from jp_review.sources.readers.reader import Reader
lazy from jp_review.sources.readers import langfuse_observations, trace_logs

# Tested first, so that detecting another format does not import the parser.
_MARKER_KEYS = frozenset({"trace", "observations", "data", "traces", "traceId", "trace_id"})


class LangfuseReader(Reader):
    agent = "langfuse"

    def matches_record(self, value: Json) -> bool:
        first = value[0] if isinstance(value, list) and value else value
        if not isinstance(first, dict) or _MARKER_KEYS.isdisjoint(first):
            return False
        return any(langfuse_observations.iter_traces(first))

    def iter_logs(
        self, path: Path, records: Iterator[LogRecord], problems: list[str]
    ) -> Iterator[Log]:
        spans = langfuse_observations.iter_spans(path, records, problems)
        return trace_logs.iter_trace_logs(self.agent, path, spans, problems)
