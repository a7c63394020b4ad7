"""The form for a note, built from its schema."""
