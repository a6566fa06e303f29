"""Short `tune.run` files, one result each, made to be copied."""
