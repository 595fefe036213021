"""What exists, and whether it is current. Needs no NumPy, which keeps `status` quick."""
