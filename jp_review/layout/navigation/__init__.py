"""Cursor movement, selection and scrolling."""
