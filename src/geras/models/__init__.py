"""Estimators, and fitting them out of fold."""
