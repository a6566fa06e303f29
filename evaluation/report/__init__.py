"""What an evaluation leaves in its folder, and the one-file page that shows it."""
