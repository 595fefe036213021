"""The parts of kernel regression."""
