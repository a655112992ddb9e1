"""One reader of files: every format becomes a relation in the engine."""
