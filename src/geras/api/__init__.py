"""The public verbs. The command line calls these and nothing else."""
