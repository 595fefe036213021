"""Inequalities on a shape, and the moves that restore them."""
