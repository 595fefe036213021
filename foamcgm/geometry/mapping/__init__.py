"""Carries fields and displacements between meshes that share no points."""
