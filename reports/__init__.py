"""Turns stored results into tables, plots and pages. Runs no implementation."""
