"""The terms about entries, as conditions on the index, and the search for their text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from jp_review.core.errors import InvalidInputError
from jp_review.core.matching import SearchPattern, fold_name
from jp_review.core.terms import BOOLEANS, Term, parse_time_bound, quote_value
from jp_review.reports.index.conversation import IndexedConversation
from jp_review.reports.index.entries import IndexedEntry
from jp_review.transcript.spans import Span

ROLES = {
    "user": ("user",),
    "assistant": ("assistant",),
    "reasoning": ("reasoning",),
    "call": ("call",),
    "result": ("result",),
    "tool": ("call", "result", "inquiry"),
    "context": ("context",),
    "system": ("context",),
    "attributes": ("attributes",),
}
CORRECTIONS = ("interrupted", "declined", "typed")
STEP_TERMS = ("tool", "file", "command", "failed")
ENTRY_TERMS = (*STEP_TERMS, "role", "model", "corrected")

_MAX_INTEGER = 2**63 - 1
_MAX_NEEDLE_LENGTH = 200
_LETTERS_BY_FREQUENCY = "jqzxkwyvbgh0fmu_.-/pdclnoisrate*?["
"""In English prose and code, rarest first. The last three make GLOB slow."""


class EntryFilter(Struct, frozen=True):
    """Selects entries. Each field is the filter term of that name, and `terms` has any others."""

    tool: str | None = None
    role: str | None = None
    failed: bool | None = None
    model: str | None = None
    file: str | None = None
    command: str | None = None
    terms: str = ""

    def __post_init__(self) -> None:
        if self.role is not None:
            complete_value("role", self.role, list(ROLES))

    def to_terms(self) -> str:
        """Return all fields that are set, as the text of one filter."""
        values = {name: value for name, value in asdict(self).items() if value not in (None, "")}
        terms = (
            f"{name}:{quote_value(str(value))}" for name, value in values.items() if name != "terms"
        )
        return " ".join([*terms, self.terms]).strip()


class Condition(NamedTuple):
    """An SQL expression over the tables `entries` and `folded_texts`."""

    sql: str
    parameters: tuple[object, ...] = ()

    def negate(self) -> Condition:
        return Condition(f"({self.sql}) IS NOT TRUE", self.parameters)


def join_conditions(conditions: Sequence[Condition]) -> Condition:
    sql = " AND ".join(f"({condition.sql})" for condition in conditions)
    return Condition(sql or "1", tuple([*condition.parameters for condition in conditions]))


def build_condition(term: Term) -> Condition:
    """Return the condition of a term in `ENTRY_TERMS`, regardless of its negation."""
    value = fold_name(term.value)
    match term.name:
        case "role":
            kinds = ROLES[complete_value("role", value, list(ROLES))]
            return Condition(f"kind IN ({', '.join('?' * len(kinds))})", kinds)
        case "failed":
            answer = complete_value("failed", value or "yes", list(BOOLEANS))
            return Condition("is_in_step AND has_failed = ?", (BOOLEANS[answer],))
        case "corrected":
            answer = complete_value("corrected", value or "yes", [*CORRECTIONS, "yes", "no"])
            if answer in CORRECTIONS:
                return Condition("correction = ?", (answer,))
            return Condition("(correction IS NOT NULL) = ?", (answer == "yes",))
        case "command":
            # A part of a file's name or path is not a word.
            before = "" if value[:1].isspace() else r"(?<![\w.-])"
            after = "" if value.endswith((" ", "/", "=")) else r"(?![\w/-]|\.\w)"
            pattern = before + re.escape(value) + after
            return Condition(
                "is_in_step AND instr(command, ?) AND command REGEXP ?", (value, pattern)
            )
        case "model":
            return Condition("instr(model, ?)", (value,))
    return Condition(
        f"is_in_step AND instr({'files' if term.name == 'file' else 'tool'}, ?)", (value,)
    )


def complete_value(name: str, prefix: str, values: Sequence[str]) -> str:
    """Return the first of `values` that starts with `prefix`, or raise for the term `name`."""
    if (value := next((value for value in values if value.startswith(prefix)), None)) is None:
        subject = "role" if name == "role" else f"value of `{name}:` called"
        raise InvalidInputError(f"There is no {subject} {prefix}.", f"Known: {', '.join(values)}.")
    return value


def _build_needle_condition(pattern: SearchPattern) -> Condition:
    """Return a condition that holds for every entry in which `pattern` matches."""
    if not (needle := pattern.needle[:_MAX_NEEDLE_LENGTH].replace("\0", " ")):
        return Condition("1")
    # GLOB skips to each occurrence of its first character, so a rare one goes first.
    start = min(range(len(needle)), key=lambda index: _LETTERS_BY_FREQUENCY.find(needle[index]))
    globs = (re.sub(r"[*?[]", r"[\g<0>]", text) for text in (needle[start:], needle))
    return Condition("folded GLOB ? AND folded GLOB ?", tuple(f"*{glob}*" for glob in globs))


def iter_matches(entry: IndexedEntry, pattern: SearchPattern) -> Iterator[Span]:
    """Yield the span of each match of `pattern` in the searchable fields of `entry`."""
    for pointer, text in entry.fields.items():
        for start, end in pattern.find_matches(text):
            yield Span.from_offsets(entry.position - 1, pointer, start, end)


class EntryQuery:
    """The entry terms, the time terms and the words of a filter."""

    def __init__(
        self, terms: Sequence[Term], patterns: Sequence[tuple[SearchPattern, bool]]
    ) -> None:
        """`patterns` has each word or expression, and whether it is negated."""
        self.terms = [term for term in terms if term.name in ENTRY_TERMS]
        self._conditions = [(term, build_condition(term)) for term in self.terms]
        self._times = [
            (term, parse_time_bound(term)) for term in terms if term.name in ("since", "until")
        ]
        self._patterns = patterns
        positive = {term.name: term.value for term in self.terms if not term.is_negated}
        self._role = (
            complete_value("role", fold_name(positive["role"]), list(ROLES))
            if "role" in positive
            else None
        )
        self._is_per_step = self._role is None and not positive.keys().isdisjoint(STEP_TERMS)

    def matches_time(self, instant: int | None) -> bool:
        """Return whether `instant` meets the `since:` and `until:` terms."""
        return all(
            (instant is not None and (instant >= bound) == (term.name == "since"))
            != term.is_negated
            for term, bound in self._times
        )

    def matches_conversation(self, conversation: IndexedConversation) -> bool:
        """Return whether one entry meets every term, and no entry meets a negated one.

        `role:` may be met by another entry.
        With `failed:no` or `corrected:no`, no entry that meets the other terms may be such.
        """

        def has_entry(*conditions: Condition) -> bool:
            sql, parameters = join_conditions([Condition("NOT is_copied"), *conditions])
            return bool(
                conversation.select_rows(
                    "entries", "SELECT 1 FROM entries", f"{sql} LIMIT 1", parameters
                )
            )

        required, absent, excluded = list[Condition](), list[Condition](), list[Condition]()
        for term, condition in self._conditions:
            if term.name == "role" and not term.is_negated:
                if not has_entry(condition):
                    return False
            elif term.name in ("failed", "corrected") and condition.parameters == (False,):
                (required if term.is_negated else absent).append(Condition(condition.sql, (True,)))
            else:
                (excluded if term.is_negated else required).append(condition)
        return (
            (not required or has_entry(*required))
            and not any(has_entry(*required, condition) for condition in absent)
            and not any(map(has_entry, excluded))
        )

    def _build_entry_conditions(
        self, conversation: IndexedConversation, *, with_copied: bool
    ) -> list[Condition]:
        """Return the conditions of the entry and time terms, with their negations applied."""
        conditions = [(term, condition) for term, condition in self._conditions]
        for term, bound in self._times:
            parameters = conversation.info.last_active, max(-_MAX_INTEGER, min(bound, _MAX_INTEGER))
            conditions.append(
                (
                    term,
                    Condition(
                        f"coalesce(time, ?) {'>=' if term.name == 'since' else '<'} ?", parameters
                    ),
                )
            )
        own = [] if with_copied else [Condition("NOT is_copied")]
        return own + [
            condition.negate() if term.is_negated else condition for term, condition in conditions
        ]

    def select_indexes(self, conversation: IndexedConversation) -> set[int]:
        """Return the indexes of the entries that meet the entry terms, whatever their time."""
        sql, parameters = join_conditions(
            [c.negate() if term.is_negated else c for term, c in self._conditions]
        )
        rows = conversation.select_rows(
            "entries", "SELECT id & 0xFFFFFFFF FROM entries", sql, parameters
        )
        return {index for (index,) in rows}

    def select_entries(
        self,
        conversation: IndexedConversation,
        pattern: SearchPattern | None = None,
        *,
        with_copied: bool = False,
    ) -> list[IndexedEntry]:
        """Return the entries that meet every term and word, and in which `pattern` may match."""
        required = [
            *filter(None, [pattern]),
            *(word for word, is_negated in self._patterns if not is_negated),
        ]
        conditions = [
            *map(_build_needle_condition, required),
            *self._build_entry_conditions(conversation, with_copied=with_copied),
        ]
        return [
            entry
            for entry in conversation.select_entries(*join_conditions(conditions))
            if all(
                any(iter_matches(entry, word)) != is_negated for word, is_negated in self._patterns
            )
        ]

    def select_whole_entries(
        self, conversation: IndexedConversation, *, with_copied: bool = False
    ) -> list[IndexedEntry]:
        """Return an entry for each matching step or message. A step's words may be anywhere."""
        column = {"call": "step", "result": "step_result", "context": "id & 0xFFFFFFFF"}.get(
            self._role or "", "step_status"
        )
        is_whole = (
            "kind NOT IN ('turn', 'config') AND (step IS NULL OR kind = 'inquiry' OR id & "
            f"0xFFFFFFFF = ({column}))"
        )
        conditions = [
            Condition(is_whole),
            *self._build_entry_conditions(conversation, with_copied=with_copied),
        ]
        entries = conversation.select_entries(*join_conditions(conditions))
        for word, is_negated in self._patterns:
            candidates = (
                conversation.select_entries(*_build_needle_condition(word)) if entries else ()
            )
            matching = {
                _get_step_key(entry) for entry in candidates if any(iter_matches(entry, word))
            }
            entries = [
                entry for entry in entries if (_get_step_key(entry) in matching) != is_negated
            ]
        return entries

    def iter_spans(
        self, conversation: IndexedConversation, *, with_copied: bool = False
    ) -> Iterator[tuple[IndexedEntry, Span]]:
        """Yield a span in each matching entry; with a term about steps, each matching step."""
        words = [word for word, is_negated in self._patterns if not is_negated]
        if self._is_per_step or not words:
            for entry in self.select_whole_entries(conversation, with_copied=with_copied):
                yield entry, Span.from_entries(entry.position - 1, entry.position - 1)
            return
        # The words in a row are the best match, if an entry has them so.
        phrase = " ".join(word.source for word in words)
        best = (
            [SearchPattern(phrase, ignore_case=phrase == phrase.lower(), literal=True)]
            if words[1:]
            else []
        )
        for entry in self.select_entries(conversation, with_copied=with_copied):
            yield entry, next(*iter_matches(entry, pattern) for pattern in (*best, words[0]))


def _get_step_key(entry: IndexedEntry) -> int:
    """Return the index of the call of the entry's step; outside a step, its own index."""
    return entry.position - 1 if entry.step is None else entry.step
