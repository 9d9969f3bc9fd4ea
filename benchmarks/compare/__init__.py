"""Before and after: two sides, timed in turns over several pairs of fresh processes.

The caller's process makes the inputs, checks the answers and does the statistics. The sides' processes
(`server`, `imports` and `runner`) need only NumPy and the framework under test.
"""
