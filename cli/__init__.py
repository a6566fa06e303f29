"""The `covey` command: argument parsing and printing only."""
