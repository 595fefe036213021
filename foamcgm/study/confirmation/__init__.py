"""Solves a design and the original on a second mesh, and judges the gain."""
