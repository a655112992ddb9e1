"""Stable topics: tokens, LDA by collapsed Gibbs sampling, the alignment of runs, and inference."""
