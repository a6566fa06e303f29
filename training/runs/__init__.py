"""A training run: its folder, clock and checkpoints."""
