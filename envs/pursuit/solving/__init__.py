"""A game's value, and each side's best response."""
