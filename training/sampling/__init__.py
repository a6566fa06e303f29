"""The sampler, its actors and recorders, and the EnvRunners that host it."""
