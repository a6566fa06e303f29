"""The training loop, and a folder for each algorithm."""
