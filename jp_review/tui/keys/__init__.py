"""Key bindings, user overrides, and the decoding of terminal input."""
