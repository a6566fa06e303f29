"""A scenario, its arrays, an episode's state, and what a step does to it."""
