"""Per-user settings and directories."""
