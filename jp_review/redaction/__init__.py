"""Detection and replacement of secrets in text that leaves the user's data directory."""
