"""Connect Four in reports."""
