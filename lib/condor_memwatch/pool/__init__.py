"""What admins and users are told of nodes: this one, the pool, `why` and `check`."""
