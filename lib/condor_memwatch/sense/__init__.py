"""Kernel files in, frozen readings out. Every reader works under a swappable root."""
