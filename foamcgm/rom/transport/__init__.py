"""Lines up shocks, fronts and vortices between runs, so that a blend moves them whole."""
