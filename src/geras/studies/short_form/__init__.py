"""The short-form study (Mohsen et al., 2023)."""
