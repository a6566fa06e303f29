"""A Game as a PettingZoo or an RLlib environment."""
