"""The agent-independent model of a transcript: entries, spans, steps and edits."""
