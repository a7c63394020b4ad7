"""Turns entries into styled rows that know their source offsets, and moves through them."""
