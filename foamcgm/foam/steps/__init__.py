"""Runs a case's steps, and finds out what they are by watching its script at work."""
