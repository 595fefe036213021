"""How the runs lie in the space of designs."""
