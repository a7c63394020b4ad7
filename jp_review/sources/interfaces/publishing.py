"""Selecting the text of a conversation that is shared or exported."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from jp_review.core.exact_json import Json
from jp_review.sources.interfaces.reading import TranscriptSource
from jp_review.transcript.transcript import Transcript
lazy from jp_review.redaction.redactor import RedactionPolicy


class Publication(NamedTuple):
    """What sharing a log would write to the checkout."""

    transcript: Transcript
    """The content of the shared snapshot after `write`."""
    directory: Path
    title: str
    new_entry_count: int
    is_rewrite: bool
    """Whether `write` removes text from the existing shared snapshot."""
    redaction_counts: Counter[str]
    is_log_missing: bool
    write: Callable[[], None]
    """Writes the snapshot. The caller must hold the conversation's lock."""


class ExportableText(NamedTuple):
    """The content of a conversation that an export may hold, before redaction."""

    title: str
    transcript: Transcript
    labels: dict[str, Json]
    is_path_private: bool = False
    """Whether the export must omit the name of the conversation's file."""
    has_unshared_content: bool = False
    """Whether an entry, attribute or label is omitted because the checkout lacks it."""


class PublishableSource(TranscriptSource):
    """Selects the text that sharing and exporting may copy from a conversation."""

    def extend_policy(self, policy: RedactionPolicy) -> RedactionPolicy:
        """Return `policy` with the patterns that this conversation was shared with."""
        return policy

    def plan_publication(self, policy: RedactionPolicy) -> Publication | None:
        """Return what `share` would write; None if the agent shares the transcript itself."""
        return None

    def select_exportable_text(
        self, policy: RedactionPolicy, *, only_shared: bool
    ) -> ExportableText:
        """Return the entries without those that the user removed, or that are not shared."""
        transcript = self.read_checkout_transcript() if only_shared else self.read_transcript()
        is_partial = only_shared and len(transcript) < len(self.read_transcript())
        return ExportableText(
            self.read_info().title, transcript, self.read_labels(), has_unshared_content=is_partial
        )
