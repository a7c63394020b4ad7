"""The index: what is known of each conversation without reading it again."""
