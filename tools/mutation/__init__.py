"""Measures the validator by the share of wrong kernels that it catches. See `__main__.py`."""
