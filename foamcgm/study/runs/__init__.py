"""Solves designs, and collects them."""
