"""Turns stored results into tables, plots and pages. Runs no implementation."""

if __name__ == "reports":  # found from a checkout's root, where it would load every class a second time
    raise ImportError("import this package as uniqbench.reports")
