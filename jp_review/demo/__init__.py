"""The built-in workspace that `jp-review demo` opens."""
