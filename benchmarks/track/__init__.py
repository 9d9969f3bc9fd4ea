"""`uniqbench track`: verdicts and times along a history, and its confirmed changes in speed.

A point of a history is a commit, a release or an interpreter. Start reading at `Tracker.run`.
"""
