"""Fits, stores and uses surrogates."""
