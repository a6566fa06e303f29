"""A Halite policy as a Kaggle submission."""
