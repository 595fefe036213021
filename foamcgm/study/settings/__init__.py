"""Reads system/foamcgmDict."""
