"""The summary that the index holds of a transcript."""

import msgspec

from jp_review.core.exact_json import dumps
from jp_review.core.ids import compute_hashed_id
from jp_review.core.matching import fold_name
from jp_review.core.text import format_single_line, truncate_messages
from jp_review.reports.index.entries import TableRows
from jp_review.reports.rows import RowBuilder
from jp_review.transcript.steps import list_step_calls
from jp_review.transcript.token_usage import TokenUsage, sum_usage_by_model
lazy from jp_review.reports.summary.activity import extract_activity

_PREVIEW_LENGTH = 500
_KEY_LENGTH = 60


class TranscriptSummary(msgspec.Struct, omit_defaults=True, gc=False):
    """What lists and filters need of a whole transcript, without history that it copied."""

    entries: int = 0
    turns: int = 0
    steps: int = 0
    failures: int = 0
    is_fork: bool = False
    """Whether it starts with entries that it copied from another conversation."""
    model: str | None = None
    usage: dict[str, TokenUsage] = {}
    tools: set[str] = set()
    branches: list[str] = []
    attribute_names: set[str] = set()
    activity: msgspec.Raw = msgspec.Raw(b"{}")
    """An encoded `Activity`."""
    first_prompt: str = ""
    prompt_key: str = ""
    """The start of the first prompt, and a digest of all of it if that is not all."""
    skipped: list[str] = []
    """A message for each line that could not be read."""
    error: str | None = None


def build_summary(builder: RowBuilder) -> tuple[TranscriptSummary, TableRows]:
    """Return the summary of a transcript, and a row with its attributes."""
    transcript, copied, attributes = (
        builder.transcript,
        builder.copied,
        builder.transcript.attributes,
    )
    calls, model_calls = list_step_calls(transcript, copied.entries), transcript.model_calls.items()
    prompt = (
        transcript.decode_entry(transcript.kinds.index("user")).text
        if "user" in transcript.kinds
        else ""
    )
    start = format_single_line(prompt, _KEY_LENGTH)
    summary = TranscriptSummary(
        entries=len(transcript),
        turns=transcript.turn_count,
        steps=len(calls),
        failures=list(map(builder.get_status, builder.select_own_entries())).count("failed"),
        is_fork=bool(copied.entries),
        model=builder.last_model,
        usage=sum_usage_by_model(
            call for key, call in model_calls if key not in copied.model_calls
        ),
        tools={fold_name(transcript.get_tool_name(call) or "") for call in calls},
        branches=builder.source.read_branches(transcript),
        attribute_names=set(attributes),
        activity=msgspec.Raw(
            msgspec.json.encode(extract_activity(builder.source, transcript, copied))
        ),
        first_prompt=format_single_line(prompt, _PREVIEW_LENGTH),
        prompt_key=start if start == prompt else f"{start} {compute_hashed_id(prompt.encode())}",
        skipped=truncate_messages(transcript.problems),
    )
    return summary, {"blobs": [(0, dumps(attributes))] if attributes else []}
