"""What several studies have in common: sections of the report, pieces for export, and the frozen model."""
