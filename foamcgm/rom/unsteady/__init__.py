"""What runs with many times need besides a surrogate."""
