"""Published scores, defined as data, and the one scorer that runs them."""
