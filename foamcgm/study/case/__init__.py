"""The unmorphed case: its mesh, shaped patches and parameters."""
