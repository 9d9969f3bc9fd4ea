"""Workloads, the timer and the asv suite."""

if __name__ == "benchmarks":  # found from a checkout's root, where it would load every class a second time
    raise ImportError("import this package as uniqbench.benchmarks")
