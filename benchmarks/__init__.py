"""Workloads, the timer and the asv suite."""
