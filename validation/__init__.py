"""Proves an implementation right, or shows where it is wrong."""

if __name__ == "validation":  # found from a checkout's root, where it would load every class a second time
    raise ImportError("import this package as uniqbench.validation")
