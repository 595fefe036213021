"""Trials of the first steps, which show that a run solves and measures what is meant."""
