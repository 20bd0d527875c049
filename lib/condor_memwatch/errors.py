class MemwatchError(Exception):
    """A failure that the user can act on. Its message is one line that names the cause."""
