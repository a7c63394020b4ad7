"""Works out which entries the model had in its context at an entry."""

from jp_review.transcript.transcript import Transcript

SYSTEM_PROMPT_SOURCES = ("system", "prompt_snapshot")


def list_sent_entries(transcript: Transcript, end: int) -> list[int]:
    """Return the entries before `end` that the model was sent, in the order of its request."""
    branch, entry = [], end
    while (entry := transcript.find_previous_entry(entry)) >= 0:
        if transcript.kinds[entry] != "attributes":
            branch.append(entry)
    sent: list[int] = []
    for entry in reversed(branch):
        if not transcript.is_sent(entry):
            continue
        if get_context_source(transcript, entry) == "prompt_snapshot":
            others = (e for e in sent if get_context_source(transcript, e) != "prompt_snapshot")
            sent = [entry, *others]
        elif (retained_ids := transcript.get_retained_ids(entry)) is not None:
            sent = _replace_history(transcript, branch, sent, entry, retained_ids)
        elif transcript.kinds[entry] == "compaction" and transcript.get_compaction_turns(entry):
            sent = _replace_turns(transcript, sent, entry)
        else:
            sent.append(entry)
    return sent


def get_context_source(transcript: Transcript, entry: int) -> str | None:
    """Return the `source` field of a context entry, or None for any other entry."""
    is_context = transcript.kinds[entry] == "context"
    return transcript.decode_entry(entry).value.get("source") if is_context else None


def _replace_history(
    transcript: Transcript, branch: list[int], sent: list[int], summary: int, ids: frozenset[str]
) -> list[int]:
    """Return the context after `summary` replaces all but the system prompt and entries `ids`.

    Retained user messages precede the summary. A retained tail with responses follows it.
    """
    system = [e for e in sent if get_context_source(transcript, e) in SYSTEM_PROMPT_SOURCES]
    retained = [
        entry
        for entry in reversed(branch)
        if entry < summary and transcript.ids.get_id(entry) in ids and entry not in system
    ]
    has_answer = any(transcript.kinds[entry] in ("assistant", "call") for entry in retained)
    if has_answer and transcript.kinds[summary] == "compaction":
        return [*system, summary, *retained]
    return [*system, *retained, summary]


def _replace_turns(transcript: Transcript, sent: list[int], compaction: int) -> list[int]:
    """Return `sent` with a JP `compaction` substituted for the turns that it covers."""
    if not transcript.decode_entry(compaction).value.get("summary"):
        return sent
    turns = transcript.get_compaction_turns(compaction)

    def get_turns(entry: int) -> range:
        if transcript.kinds[entry] == "compaction":
            return transcript.get_compaction_turns(entry)
        return range(turn := transcript.get_turn_number(entry), turn + 1)

    before = [entry for entry in sent if get_turns(entry).start < turns.start]
    after = [
        e for e in sent if get_turns(e).start >= turns.start and get_turns(e).stop > turns.stop
    ]
    return [*before, compaction, *after]
