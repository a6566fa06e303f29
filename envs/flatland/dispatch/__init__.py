"""FlatlandDispatch-v0: one agent books the trains, one after another."""
