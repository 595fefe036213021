"""Regressors that are trained with torch."""
