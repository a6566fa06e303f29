"""AlphaZero, NSGZero and MuZero as one RLlib Algorithm."""
