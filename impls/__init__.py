"""Interchangeable implementations of the operators, behind one contract."""
