"""Players that are somebody's code: each game of each runs in a process of its own."""
