"""Models of questionnaires, whose few answers repeat: the work is done on distinct patterns, with weights."""
