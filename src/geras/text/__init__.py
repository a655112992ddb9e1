"""Findings in notes: tokens, sentences, terms and their context."""
