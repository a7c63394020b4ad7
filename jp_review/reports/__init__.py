"""Answers built from many notes: SQL, statistics and exports."""
