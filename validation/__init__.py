"""Proves an implementation right, or shows where it is wrong."""
