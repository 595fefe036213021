"""Chooses designs, solves them, and fits again."""
