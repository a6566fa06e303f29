"""`configure`, recipes, and the checks of settings."""
