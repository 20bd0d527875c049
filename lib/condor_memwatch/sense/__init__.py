"""Kernel files in, frozen readings out, each with its faults. The root can be swapped."""
