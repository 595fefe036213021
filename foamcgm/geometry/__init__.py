"""Surfaces, constrained deformation and mesh morphing on plain arrays."""
