"""Results that may leave the enclave."""
