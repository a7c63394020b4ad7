"""Has a model propose failure modes for notes, and assign each note to one."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched

from jp_review.core.errors import InvalidInputError
from jp_review.core.exact_json import Json, to_text
from jp_review.judge.background import process_items
from jp_review.judge.requests import (
    ContextOverflowError,
    InvalidAnswerError,
    NotJudgedError,
    PromptEntry,
    Request,
    RunStoppedError,
)
from jp_review.judge.session import Session
from jp_review.notes.tags import NO_TAG, RESOLVED_TAG, parse_tag_name

_MAX_PROPOSAL_NOTES = 300
_MAX_GROUPS = 12
_BATCH_SIZE = 25
_PROPOSAL_INSTRUCTIONS = (
    "Each entry is a reviewer's note on the transcript of an AI agent. Propose at most "
    f"{_MAX_GROUPS} failure modes that group these notes. Give each a short lower-case name with "
    "hyphens, and a one-sentence description."
)
_ASSIGNMENT_INSTRUCTIONS = (
    "Each entry is a reviewer's note on the transcript of an AI agent. Assign each `id` the one "
    f"failure mode that fits it best, or `{NO_TAG}` if none does. The failure modes are:"
)


def _build_object_schema(properties: dict[str, Json]) -> dict[str, Json]:
    """Return the JSON Schema of an object that requires exactly `properties`."""
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return schema | {"additionalProperties": False}


class TagSuggester:
    """Groups `notes`. The results are in `descriptions`, `assignments` and `problems`."""

    def __init__(self, session: Session, notes: Sequence[PromptEntry], tags: Sequence[str]) -> None:
        self._session, self._notes = session, notes
        reuse = f" Reuse these existing names where they fit: {to_text(list(tags))}" if tags else ""
        self._instructions = _PROPOSAL_INSTRUCTIONS + reuse
        self.descriptions: dict[str, str] = {}
        self.assignments: dict[str, str] = {}
        """The tag, or `NO_TAG`, by entry ID."""
        self.problems: list[str] = []

    def build_proposal_request(self, limit: int = _MAX_PROPOSAL_NOTES) -> Request:
        """Return the request that proposes groups from `limit` evenly spaced notes."""
        count = min(limit, len(self._notes))
        notes = [self._notes[index * len(self._notes) // count] for index in range(count)]
        text = {"type": "string"}
        group = _build_object_schema({"name": text, "description": text})
        schema = _build_object_schema({"groups": {"type": "array", "items": group}})
        return Request(self._instructions, schema, notes, needs_citations=False)

    def estimate_input_tokens(self) -> list[int]:
        """Return one estimate per request: the proposal, then each batch of notes."""
        batches = batched(self._notes, _BATCH_SIZE, strict=False)
        requests = self.build_proposal_request(), *map(self._build_assignment_request, batches)
        return [request.estimate_tokens() for request in requests]

    async def fetch_groups(self, progress: Callable[[int, int], None] | None) -> None:
        """Query the model, and fill `descriptions`, `assignments` and `problems`."""

        async def assign_batch(batch: Sequence[PromptEntry]) -> None:
            await self._assign_notes(batch)
            if progress:
                progress(len(self.assignments), len(self._notes))

        async with self._session.open_connection():
            await self._propose_groups(_MAX_PROPOSAL_NOTES)
            batches = batched(self._notes, _BATCH_SIZE, strict=False)
            try:
                await process_items(batches, assign_batch, self._session.options.concurrency)
            except RunStoppedError as error:
                self.problems.append(error.message)

    async def _propose_groups(self, limit: int) -> None:
        """Set `descriptions` from at most `limit` notes, halved on a context overflow."""
        request = self.build_proposal_request(limit)
        try:
            self.descriptions = await self._session.fetch_answer(request, _parse_groups)
        except ContextOverflowError:
            if len(request.entries) == 1:
                raise
            await self._propose_groups(len(request.entries) // 2)

    def _build_assignment_request(self, notes: Sequence[PromptEntry]) -> Request:
        choice = {"type": "string", "enum": [*self.descriptions, NO_TAG]}
        schema = _build_object_schema({note.id: choice for note in notes})
        instructions = f"{_ASSIGNMENT_INSTRUCTIONS}\n{to_text(self.descriptions)}"
        return Request(instructions, schema, notes, needs_citations=False)

    async def _assign_notes(self, notes: Sequence[PromptEntry]) -> None:
        """Add `notes` to `assignments`, split on overflow. Failures go to `problems`."""
        request = self._build_assignment_request(notes)
        try:
            parse_answer = partial(self._parse_assignments, notes)
            self.assignments.update(await self._session.fetch_answer(request, parse_answer))
        except NotJudgedError as error:
            if isinstance(error, ContextOverflowError) and (middle := len(notes) // 2):
                await self._assign_notes(notes[:middle])
                await self._assign_notes(notes[middle:])
            else:
                self.problems.append(error.message)

    def _parse_assignments(
        self, notes: Sequence[PromptEntry], answer: dict[str, Json]
    ) -> dict[str, str]:
        """Return the tag of each note ID. Raise if one is missing or was not proposed."""
        names = [*self.descriptions, NO_TAG]
        for note in notes:
            if answer["data"].get(note.id) not in names:
                raise InvalidAnswerError(f"`data.{note.id}` must be one of {to_text(names)}.")
        return {note.id: answer["data"][note.id] for note in notes}


def _parse_groups(answer: dict[str, Json]) -> dict[str, str]:
    """Return the description of each proposed tag name, or raise `InvalidAnswerError`."""
    groups, descriptions = answer["data"].get("groups"), {}
    if not isinstance(groups, list) or not 1 <= len(groups) <= _MAX_GROUPS:
        raise InvalidAnswerError(f"`data.groups` must be a list of 1 to {_MAX_GROUPS} groups.")
    for group in groups:
        match group:
            case {"name": str(name), "description": str(description)}:
                try:
                    descriptions[parse_tag_name(name)] = description
                except InvalidInputError as cause:
                    raise InvalidAnswerError(cause.message) from None
            case _:
                raise InvalidAnswerError("Each group must have a `name` and a `description`.")
    if RESOLVED_TAG in descriptions:
        raise InvalidAnswerError(f"“{RESOLVED_TAG}” is reserved, and is not a failure mode.")
    return descriptions
