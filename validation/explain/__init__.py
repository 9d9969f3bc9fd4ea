"""Turns failing cases into findings: grouped by cause, shrunk, and with a reproducer."""
