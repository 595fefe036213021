"""Outputs that need no function object of the user's: foamcgm writes and reads its own."""
