"""Makes and stores designs."""
