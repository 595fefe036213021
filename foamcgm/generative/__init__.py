"""Generators of shapes that meet their constraints exactly, on plain arrays."""
