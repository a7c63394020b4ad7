"""The meaning of the filter language, for conversations, entries and notes."""
