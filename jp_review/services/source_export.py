"""Exports the original records of conversations as JSON Lines, to run their tasks again."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from jp_review.core import exact_json
from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.core.exact_json import Json
from jp_review.core.text import (
    escape_json_control_characters,
    format_count,
    format_single_line,
    truncate_messages,
)
from jp_review.notes.filters import Filter
from jp_review.project import Project
from jp_review.redaction.redactor import RedactionPolicy, Redactor, format_counts
from jp_review.reports.exports.source_records import has_only_shared_strings, omit_configuration
from jp_review.reports.index.index import Index
from jp_review.services.results import Progress
from jp_review.services.selection import parse_source_filter, select_conversations
from jp_review.sources.base import Source
from jp_review.sources.readers.log_files import decode_json

# JSON has line breaks only between its tokens.
_LINE_BREAK = re.compile(rb"[\r\n]\s*")
_FORMATS_HINT = "Dataset rows, Inspect samples, ATIF 1 and SWE-agent trajectories have one."


class SourceExporter:
    """Exports the record of `source`; for None, of each conversation that `only` selects.

    Unless `policy` is disabled, secrets are redacted and most configuration is omitted. Messages
    are appended to `warnings`.
    """

    def __init__(
        self,
        project: Project,
        source: Source | None,
        only: Filter,
        policy: RedactionPolicy,
        warnings: list[str],
        *,
        with_private: bool,
    ) -> None:
        if only != Filter(terms=only.terms):
            raise InvalidInputError(
                "`source` exports conversations, so it takes no option that selects notes.",
                "Use --filter, such as --filter 'tag:regression'.",
            )
        self._project, self._source, self._terms = project, source, only.terms
        self._policy, self._warnings = policy, warnings
        self._with_private = with_private or source is not None
        self._secret_counts, self._omitted_keys = Counter[str](), set[str]()
        self._subagents: defaultdict[str | None, list[Source]] = defaultdict(list)
        """By the parent's ID, the subagents that are embedded in its record."""

    def iter_lines(self, progress: Progress | None) -> Iterator[bytes]:
        """Yield a line for each record, in file order. Raise `InvalidInputError` for none."""
        sources = self._select_sources(progress)
        exported_ids, errors = set[str | None](), list[str]()
        selected_ids = {source.id for source in sources}
        line_count, private_count, counts_by_agent = 0, 0, Counter[str]()
        # A listed source would keep its transcript in memory until the export ends.
        for done_count, source in enumerate((s.copy_without_cache() for s in sources), 1):
            info = source.read_info()
            try:
                if source.id in exported_ids:
                    pass  # An ancestor's record includes this one.
                elif (record := source.read_original_record()) is None:
                    # The record of a subagent's parent includes the subagent.
                    if info.parent is None or info.parent not in selected_ids:
                        counts_by_agent[info.agent or "project"] += 1
                elif line := self._encode_record(source, record):
                    yield line + b"\n"
                    line_count += 1
                    exported_ids.update(each.id for each in self._iter_embedded_sources(source))
                else:
                    private_count += 1
            except ReviewError as error:
                errors.append(error.message)
            if progress:
                progress(done_count, len(sources))
        omissions = truncate_messages(errors)
        if counts_by_agent:
            omissions.append(
                f"{format_count(counts_by_agent.total(), 'conversation')} without an original "
                f"record ({', '.join(sorted(counts_by_agent))}). {_FORMATS_HINT}"
            )
        if private_count:
            count = format_count(private_count, "private conversation")
            omissions.append(
                f"{count}. A record is private if the checkout lacks any of its text. "
                "--private includes them."
            )
        if not line_count:
            reason = " ".join(omissions) or "no conversation is selected."
            raise InvalidInputError(f"There is no record to export: {reason}")
        self._warnings += [*(f"Left out: {text}" for text in omissions), *self._list_changes()]

    def _select_sources(self, progress: Progress | None) -> list[Source]:
        """Return the selected conversations in file order, each before its subagents.

        For an export of one conversation, that one if it matches. Otherwise this also fills
        `_subagents` and adds to `_warnings`.
        """
        if self._source is not None:
            terms, conversation = parse_source_filter(self._source, self._terms)
            return [self._source] if terms.matches_conversation(conversation) else []
        index = Index(self._project, progress)
        selected, warnings = select_conversations(index, self._terms)
        self._warnings += warnings
        listed = index.conversations_by_id
        for conversation in listed.values():
            info = conversation.info
            if (
                info.parent
                and (parent := listed.get(info.parent))
                and parent.info.path == info.path
            ):
                self._subagents[info.parent].append(conversation.source)
        depths = Counter(
            *(subagent.id for subagent in self._iter_embedded_sources(source))
            for source in (*subagents for subagents in list(self._subagents.values()))
        )
        selected.sort(key=lambda c: (c.info.path or "", c.info.position, depths[c.id]))
        return [conversation.source for conversation in selected]

    def _iter_embedded_sources(self, source: Source) -> Iterator[Source]:
        """Yield `source`, and the subagents at any depth that its record includes."""
        yield source
        for subagent in self._subagents.get(source.id, ()):
            yield from self._iter_embedded_sources(subagent)

    def _is_record_shared(self, source: Source, record: Json) -> bool:
        """Return whether the checkout has `source`, its subagents and the text of `record`."""
        shared_values: list[Json] = []
        for embedded in (s.copy_without_cache() for s in self._iter_embedded_sources(source)):
            policy = embedded.extend_policy(self._policy)
            title, transcript, labels, _, has_unshared_content = embedded.select_exportable_text(
                policy, only_shared=True
            )
            if has_unshared_content:
                return False
            entries = [transcript.decode_entry(index).value for index in range(len(transcript))]
            values = [title, labels, entries]
            shared_values += values, Redactor(policy, values).redact_value(values)
        return has_only_shared_strings(record, shared_values)

    def _encode_record(self, source: Source, record: bytes) -> bytes | None:
        """Return `record` as one redacted line; None if it is private and must be omitted."""
        if not self._with_private and source.read_info().is_private:
            return None
        if not self._policy.is_enabled:
            is_allowed = self._with_private or self._is_record_shared(
                source, decode_json(record)[0]
            )
            return _LINE_BREAK.sub(b"", record) if is_allowed else None
        value, _ = decode_json(record)
        # The omitted configuration is scanned too, since a message may repeat its secrets.
        redactor, omitted_keys = Redactor(source.extend_policy(self._policy), value), set[str]()
        redacted = redactor.redact_value(omit_configuration(value, omitted_keys))
        if not (self._with_private or self._is_record_shared(source, redacted)):
            return None
        self._secret_counts += redactor.counts
        self._omitted_keys |= omitted_keys
        return escape_json_control_characters(exact_json.dumps(redacted).decode()).encode()

    def _list_changes(self) -> Iterator[str]:
        """Yield the messages that report the redacted secrets and the omitted configuration."""
        if self._secret_counts:
            yield f"Redacted {format_counts(self._secret_counts)}."
        if self._omitted_keys:
            names = format_single_line(", ".join(sorted(self._omitted_keys)), 200)
            yield (
                f"Left out configuration that can hold credentials, in: {names}. "
                "--no-redact writes the records unchanged."
            )
