class MemwatchError(Exception):
    """A failure that the user can act on. Its message is one line that names the cause."""


class MemwatchTimeout(MemwatchError):
    """A daemon, or one of HTCondor's tools, gave no answer in time."""
