"""Playing players against a game, and saying how sure the result is."""
