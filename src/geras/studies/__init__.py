"""The studies, each a recipe that reads like its paper's methods."""
