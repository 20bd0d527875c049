"""All that needs HTCondor's Python bindings: its daemons, its ads, and its logs and history."""
