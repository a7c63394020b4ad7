"""Model judges: prompts, clients, and the verification of their answers. Writes no files."""
