"""From records to a named sparse matrix."""
