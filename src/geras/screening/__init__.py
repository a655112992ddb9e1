"""The monthly list: a frozen study applied to new data."""
