"""Who is in a study, from when, and what became of them."""
