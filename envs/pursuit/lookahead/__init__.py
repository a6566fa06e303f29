"""Search for the exits that the defenders can hold, and the moves that hold them."""
