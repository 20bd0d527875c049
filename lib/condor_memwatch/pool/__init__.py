"""Asks the daemons, and explains their answers."""
