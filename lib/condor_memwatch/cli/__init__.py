"""The arguments of `condor_memwatch`, and how each command shows its answer."""
