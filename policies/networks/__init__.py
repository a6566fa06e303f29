"""Networks, and the RLModules made of them."""
