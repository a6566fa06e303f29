"""Levels and episodes as files: covey's own, and flatland-rl's."""
