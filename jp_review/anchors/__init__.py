"""Addresses of annotation targets, and their resolution to spans of a transcript."""
