"""Keeps candidates out of the caller's process.

The pool starts a few drivers. A driver imports the frameworks once and runs no candidate itself: it forks
a sandbox for that, so replacing one that has died or hung takes milliseconds.
"""
