"""Redacts the text of a page that is neither an entry nor a note, such as labels and names."""

from collections.abc import Sequence

from jp_review.redaction.redactor import RedactionPolicy, Redactor
from jp_review.redaction.transcripts import redact_transcript
from jp_review.sources.base import Source


class PageRedactor:
    """Redacts by `policy`. If `only_shared`, titles come from the checkout."""

    def __init__(self, policy: RedactionPolicy, *, only_shared: bool) -> None:
        self._policy, self._only_shared = policy, only_shared

    def redact_texts(self, texts: Sequence[str], source: Source | None = None) -> list[str]:
        """Redact `texts` by the rules, and by the patterns that `source` was shared with."""
        policy = source.extend_policy(self._policy) if source else self._policy
        return list(Redactor(policy, []).redact_value(list(texts), is_excerpt=True))

    def redact_text(self, text: str) -> str:
        return self.redact_texts([text])[0]

    def redact_metadata(self, source: Source, texts: Sequence[str]) -> tuple[str, list[str]]:
        """Return the title of `source` and `texts`, redacted also of its transcript's secrets."""
        policy = source.extend_policy(self._policy)
        content = source.select_exportable_text(policy, only_shared=self._only_shared)
        redactor = redact_transcript(policy, content.transcript)[1]
        title, *redacted = redactor.redact_value([content.title, *texts], is_excerpt=True)
        return title, redacted
