"""Where a call's time goes. Profilers slow a process, so they never run in one that is timed."""
