"""Decides whether a rewrite does what its original does, and finds the faults of a kernel on its own."""
