"""From the files that an analyst holds to the four tables."""
