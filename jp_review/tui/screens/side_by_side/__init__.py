"""The grid of tasks by runs, and two trials of a task side by side."""
