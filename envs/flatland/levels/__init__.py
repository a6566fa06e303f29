"""New levels, and where each episode's level comes from."""
