"""Summarizes a conversation with its subagents."""

from jp_review.reports.summary.builder import SummaryBuilder
from jp_review.reports.summary.model import Summary
from jp_review.services.results import WithWarnings
from jp_review.sources.base import Source
from jp_review.transcript.transcript import Transcript


def summarize_conversation(source: Source) -> WithWarnings[Summary]:
    """Return the summary of `source`, and a warning for each record or subagent that it lacks."""
    builder = load_summary(source, source.read_transcript())
    problems = [*member.transcript.problems for member in builder.members.values()]
    return WithWarnings(builder.summary, [*problems, *builder.warnings])


def load_summary(source: Source, transcript: Transcript) -> SummaryBuilder:
    """Return the summary of `transcript` together with its evidence, completely computed."""
    source.discover_originals()
    builder = SummaryBuilder(source, transcript)
    _ = builder.summary
    return builder
