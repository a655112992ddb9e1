"""Detecting sarcopenia, or any label, from records and notes (Luo et al., 2024)."""
