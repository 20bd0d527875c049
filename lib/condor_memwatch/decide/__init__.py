"""A state and a tick in, a new state and a decision out. No I/O, and no clock."""
