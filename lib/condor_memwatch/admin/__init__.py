"""What admins are told of this node, the pool and its incidents; `why`, `check` and `install`."""
