"""Reads the instructions that the GPU really runs from the cubin, and tells how often each one runs."""
