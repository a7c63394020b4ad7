"""Reading the transcript of a JP conversation, with a cache of its decoded blocks."""

import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

lazy import orjson

from jp_review.core import exact_json, files
from jp_review.core.errors import ReviewError, StorageError
from jp_review.sources.base import CopiedHistory, ModelLookup
from jp_review.sources.jp.blocks import read_blocks
from jp_review.sources.jp.copied_history import find_copied_history
from jp_review.sources.jp.directories import (
    BASE_CONFIG_FILE,
    EVENTS_FILE,
    ConversationDirectory,
    StorageRoots,
    select_newest_copy,
)
from jp_review.sources.jp.events import JpTranscript
from jp_review.sources.jp.metadata_source import JpMetadataSource, list_siblings
from jp_review.sources.jp.models import ModelTimeline
from jp_review.transcript.transcript import Transcript

_EVENTS_LIMIT = (1 << 30, "1 GiB")
_MAX_EAGER_READ_BYTES = 4 << 20


class _CachedTranscript(NamedTuple):
    signature: files.FileSignature | None
    """None if the file must be read again, in which case only the blocks are reused."""
    transcript: JpTranscript


class JpTranscriptSource(JpMetadataSource):
    """Reads `events.json` and `base_config.json` from the most recently modified copy."""

    def __init__(
        self,
        roots: StorageRoots,
        conversation_id: str,
        directories: list[ConversationDirectory] | None = None,
    ) -> None:
        super().__init__(roots, conversation_id, directories)
        self._cache: dict[Path, _CachedTranscript] = {}
        self._mutex = threading.Lock()

    def read_prefix(self, min_entry_count: int) -> tuple[JpTranscript, bool]:
        with self._mutex:
            copies = self._list_copies()
            newest = select_newest_copy(copies, EVENTS_FILE, BASE_CONFIG_FILE)
            transcript, is_complete = self._read_events(newest, min_entry_count)
            # Another copy stays cached only if it shares this transcript's memory.
            paths = {copy.path / EVENTS_FILE for copy in copies}
            self._cache = {
                path: cached
                for path, cached in self._cache.items()
                if cached.transcript is transcript and path in paths
            }
            return transcript, is_complete

    def read_transcript(self) -> JpTranscript:
        return self.read_prefix(sys.maxsize)[0]

    def read_checkout_transcript(self) -> Transcript:
        with self._mutex:
            checkout = list_siblings(self._list_copies(), is_local=False)[0]
            return self._read_events(checkout, sys.maxsize)[0]

    def _read_events(
        self, directory: ConversationDirectory, min_entry_count: int
    ) -> tuple[JpTranscript, bool]:
        """Return at least `min_entry_count` entries of `directory`, and whether that is all."""
        path = directory.path / EVENTS_FILE
        if (signature := files.check_readable_file(path, _EVENTS_LIMIT)) is None:
            raise StorageError(f"{path} is missing.")
        if path in self._cache and self._cache[path].signature == signature:
            return self._cache[path].transcript, True
        is_settled = signature.is_stable
        cached_transcripts = [cached.transcript for cached in self._cache.values()]
        blocks, is_complete = read_blocks(
            path,
            (*cached.blocks for cached in cached_transcripts),
            min_entry_count if signature.size > _MAX_EAGER_READ_BYTES else sys.maxsize,
        )
        equal_transcripts = (cached for cached in cached_transcripts if cached.blocks == blocks)
        if (transcript := next(equal_transcripts, None)) is None:
            transcript = JpTranscript(blocks)
        self._cache[path] = _CachedTranscript(
            signature if is_settled and is_complete else None, transcript
        )
        return transcript, is_complete

    def build_model_lookup(self, transcript: Transcript) -> ModelLookup:
        base_config = None
        # The file only supplies the model name, so an invalid one is ignored.
        with suppress(ReviewError, orjson.JSONDecodeError):
            directory = select_newest_copy(self._list_copies(), EVENTS_FILE, BASE_CONFIG_FILE)
            data = files.read_file(directory.path / BASE_CONFIG_FILE).data
            base_config = orjson.loads(exact_json.strip_bom(data))
        return ModelTimeline(transcript, base_config).get_model_at

    def find_copied_history(self, transcript: Transcript) -> CopiedHistory:
        if self.project.from_paths:
            return CopiedHistory()
        open_source = partial(JpTranscriptSource, self._roots)
        return find_copied_history(self._roots, self.id, transcript, open_source)

    def list_input_files(self) -> list[str]:
        return [
            f"{directory.path}/{name}"
            for directory in self._list_directories()
            for name in (EVENTS_FILE, BASE_CONFIG_FILE)
        ]
