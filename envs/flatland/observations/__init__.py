"""What trains see."""
