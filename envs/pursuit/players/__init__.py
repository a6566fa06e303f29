"""Built-in defenders and attackers."""
