"""Interchangeable implementations of the operators, behind one contract."""

if __name__ == "impls":  # found from a checkout's root, where it would load every class a second time
    raise ImportError("import this package as uniqbench.impls")
