"""Turns the kernel's files into readings. A copy of /proc and /sys can stand in for them."""
