"""Estimates what a launch does at its real size, from a few blocks and a few trips of each loop."""
