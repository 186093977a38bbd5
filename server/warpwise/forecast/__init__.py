"""Turns a profile and a device into a time, its doubt and its reasons."""
