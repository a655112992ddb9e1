"""The layouts that geras knows, each a mapping onto the four tables."""
