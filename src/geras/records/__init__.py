"""The four tables, their code systems, windows in time, and the engine that holds them."""
