"""Runs PTX on the CPU, vectorised over threads: whole grids to check them, sampled blocks to profile them."""
