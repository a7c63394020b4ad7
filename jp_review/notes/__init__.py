"""Notes, their history, and the rules that resolve and change them. This package does no I/O."""
