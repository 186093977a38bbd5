"""Runs a whole grid on real data, and finds what it does wrong."""
