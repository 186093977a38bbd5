"""The device catalogue, and timing on a real GPU."""
