"""What single formats of surface files need."""
