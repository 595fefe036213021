"""Linear algebra and statistics on plain arrays."""
