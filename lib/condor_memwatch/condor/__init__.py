"""All that talks to HTCondor. `tools` and `versions` need only the standard library."""
