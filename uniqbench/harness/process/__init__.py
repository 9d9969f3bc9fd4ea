"""Runs untrusted code where its crashes, hangs and stray processes cost one result, not the run.

A `ForkServer` imports the frameworks once, under any interpreter. A `Child` is forked from it in
milliseconds, and calls functions on request. A `ServerPool` holds the servers of a run.
"""
