"""The full-size screens and their base class."""
