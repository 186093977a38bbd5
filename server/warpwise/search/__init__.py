"""The reasoning graph, and Monte Carlo graph search over it."""
