"""Frailty from the topics of clinical notes (Shao et al., 2016)."""
