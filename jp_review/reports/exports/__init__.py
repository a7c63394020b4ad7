"""Notes in formats for other tools and other people."""
