"""Makes a node's real memory part of HTCondor's match."""

__version__ = "1.0.0"
