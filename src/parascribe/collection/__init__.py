"""Turning results into files and tables. Imports no torch."""
