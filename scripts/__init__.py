"""Generates the reference pages and screenshots of the manual."""
