"""Starts a study, and checks it."""
