"""Plans the run of a judge: its rubric, its conversations and their estimate. Sends nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from jp_review.core.errors import InvalidInputError, ReviewError
from jp_review.core.exact_json import Json, compute_equality_key
from jp_review.core.ids import compute_hashed_id
from jp_review.core.splits import get_split
from jp_review.core.text import format_count
from jp_review.judge.options import JudgeOptions, require_minimum
from jp_review.judge.rubric import Rubric, format_example, validate_judge_schema
from jp_review.judge.session import Session
from jp_review.judge.transcript_text import TranscriptText
from jp_review.notes.note import Note
from jp_review.project import Project
from jp_review.redaction.redactor import RedactionPolicy
from jp_review.reports.filtering.term_filter import read_conversation_value
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.reports.index.index import Index
from jp_review.schemas.schema import Schema
from jp_review.services.results import Progress, WithWarnings
from jp_review.services.selection import select_conversations
from jp_review.sources.base import ConversationInfo, Source


class JudgeCase(NamedTuple):
    """A conversation to judge, with its `included` labels and attributes by path."""

    info: ConversationInfo
    source: Source
    included: dict[str, Json]

    def read_text(self, policy: RedactionPolicy) -> tuple[TranscriptText, Source]:
        """Return the text for a prompt, and a new source that has the transcript cached."""
        source = self.source.copy_without_cache()
        return TranscriptText(source.read_transcript(), policy, self.included), source


class JudgePlan(Struct, frozen=True, dict=True):
    project: Project
    options: JudgeOptions
    session: Session
    rubric: Rubric
    cases: list[JudgeCase]
    already_judged: int
    example_ids: list[str]
    has_private_examples: bool
    progress: Progress | None

    @cached_property
    def input_tokens(self) -> list[int]:
        """The estimate for each readable case. It reads every transcript."""
        return _estimate_input_tokens(self.rubric, self.cases, self.progress)

    @property
    def author(self) -> str:
        return self.rubric.author

    def format_summary(self, *, with_estimate: bool = True) -> str:
        """Return what the user confirms: the amount of data, its destination and its price."""
        amount = format_count(len(self.cases), "conversation")
        if private_count := sum(case.info.is_private for case in self.cases):
            amount += f" ({private_count:,} private)"
        if self.example_ids:
            amount += f" and {format_count(len(self.example_ids), 'example')}"
        skipped = f" Already judged: {self.already_judged:,}." if self.already_judged else ""
        estimate = f": {self.session.format_estimate(self.input_tokens)}" if with_estimate else ""
        destination = self.session.client.destination
        return f"This sends {amount}, redacted, to {destination}{estimate}.{skipped}"

    def format_prompt(self) -> str:
        """Return the request for the first readable case, exactly as it would be sent."""
        for case in self.cases:
            try:
                text, _ = case.read_text(self.project.build_redaction_policy())
            except ReviewError:
                continue
            request = self.rubric.build_request([*text.included, *text.entries])
            return self.session.client.format_request(request)
        return ""

    def to_json(self) -> dict[str, Json]:
        return {
            "author": self.author,
            "destination": self.session.client.destination,
            "conversations": [case.info.id for case in self.cases],
            "already_judged": self.already_judged,
            "examples": self.example_ids,
            "input_tokens": sum(self.input_tokens),
            "cost": self.session.estimate_cost(self.input_tokens),
            "prompt": self.format_prompt(),
        }


def plan_judge_run(
    project: Project,
    options: JudgeOptions,
    terms: str = "",
    progress: Progress | None = None,
    *,
    sample: int | None = None,
    seed: int = 0,
    conversation_ids: Collection[str] | None = None,
    only_labelled: bool = False,
) -> WithWarnings[JudgePlan]:
    """Plan a run on the conversations that match `terms`, less those that this version has judged.

    Args:
        sample: Keeps this many, chosen by `seed` before any is skipped, so that a run can resume.
        conversation_ids: Keeps only these, archived or not. By default, all that are not archived.
        only_labelled: Keeps only those that the user has labelled in the schema.
    """
    require_minimum("--sample", sample, 1)
    session, registry = Session(options.client), project.get_schema_registry()
    schema = (
        registry.resolve_for_writing(options.schema)
        if options.schema
        else project.get_configured_schema("conversation_schema")
    )
    validate_judge_schema(schema, registry.get_identity_fields(schema.name))
    index, policy = Index(project, progress), project.build_redaction_policy()
    parts = ("notes", "summary") if options.include or options.examples else ("notes",)
    matching, warnings = select_conversations(index, terms, *parts)
    selected = [
        c
        for c in matching
        if (not c.info.is_archived if conversation_ids is None else c.id in conversation_ids)
        and (not only_labelled or _find_verdict(c, schema, project.author))
    ]
    if sample is not None:
        selected = _shuffle_conversations(selected, seed)[:sample]
    for path in options.include if selected else ():
        if all(read_conversation_value(c, path) is None for c in selected):
            raise InvalidInputError(
                f"--include {path}: no selected conversation has that label or attribute."
            )
    examples = _select_examples(index, schema, options.examples)
    example_texts = [
        _render_example(_create_case(c, options.include), note, schema, policy)
        for c, note in examples.items()
    ]
    rubric = Rubric(
        schema, options.instructions, options.include, example_texts, session.client, policy
    )
    # An example gets no verdict from this version, so no statistic can count it.
    example_ids = [conversation.info.id for conversation in examples]
    selected = [c for c in selected if c.id not in example_ids]
    pending = [c for c in selected if not _find_verdict(c, schema, rubric.author)]
    cases = [_create_case(conversation, options.include) for conversation in pending]
    plan = JudgePlan(
        project,
        replace(options, schema=schema.name),
        session,
        rubric,
        cases,
        len(selected) - len(pending),
        example_ids,
        any(note.private or c.info.is_private for c, note in examples.items()),
        progress,
    )
    return WithWarnings(plan, warnings)


def _create_case(conversation: IndexedConversation, paths: Iterable[str]) -> JudgeCase:
    values = {path: read_conversation_value(conversation, path) for path in sorted(paths)}
    included = {path: value for path, value in values.items() if value is not None}
    return JudgeCase(conversation.info, conversation.source, included)


def _find_verdict(conversation: IndexedConversation, schema: Schema, author: str) -> Note | None:
    """Return the latest verdict by `author` on the whole conversation, unless it is a copy."""
    note_set = conversation.read_notes()
    verdicts = (
        note
        for note in (note_set.current if note_set else ())
        if (note.judge, note.schema.name, note.scope) == (author, schema.name, "conversation")
        and note.origin is None
        and (schema.verdict is None or note.display_text.verdict is not None)
    )
    return max(verdicts, key=lambda note: note.changed_at or 0, default=None)


def _shuffle_conversations(
    conversations: Iterable[IndexedConversation], seed: int
) -> list[IndexedConversation]:
    """Sort by a hash of `seed` and the ID, so that adding a conversation reorders no others."""
    return sorted(conversations, key=lambda c: compute_hashed_id(ascii((seed, c.id)).encode()))


def _select_examples(index: Index, schema: Schema, count: int) -> dict[IndexedConversation, Note]:
    """Return `count` of the user's labelled dev cases, taking each verdict value in turn."""
    if not count:
        return {}
    by_value = defaultdict(list)
    for conversation in _shuffle_conversations(select_conversations(index, "", "notes").value, 0):
        note = _find_verdict(conversation, schema, index.project.author)
        if note and get_split(conversation.task) == "dev":
            value = schema.verdict and note.data.get(schema.verdict.key)
            by_value[compute_equality_key(value)].append((conversation, note))
    examples = [*filter(None, row) for row in zip_longest(*by_value.values())]
    if len(examples) < count:
        raise InvalidInputError(
            f"--examples {count}: you have labelled {format_count(len(examples), 'conversation')} "
            f"of split:dev in {schema.name}."
        )
    return dict(examples[:count])


def _render_example(case: JudgeCase, note: Note, schema: Schema, policy: RedactionPolicy) -> str:
    text, _ = case.read_text(policy)
    data = text.redactor.redact_value(note.data, is_excerpt=True)
    return format_example(schema, [*text.included, *text.entries], data)


def _estimate_input_tokens(
    rubric: Rubric, cases: list[JudgeCase], progress: Progress | None
) -> list[int]:
    estimates = []
    for done_count, case in enumerate(cases, 1):
        try:
            # Only the length of this text is used, so it is not scanned for secrets.
            text, _ = case.read_text(RedactionPolicy(is_enabled=False))
        except ReviewError:
            continue  # The run lists the conversation as not judged, with this cause.
        estimates.append(rubric.build_request([*text.included, *text.entries]).estimate_tokens())
        if progress:
            progress(done_count, len(cases))
    return estimates
