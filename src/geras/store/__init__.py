"""What geras writes to disk."""
