"""Reduced-order models: regressors, their validation, and surrogates, on plain arrays."""
