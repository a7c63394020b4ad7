"""The summary of a conversation and its subagents: outcome, changes, checks, time and cost."""
