"""All that runs on a node. It needs only the standard library. Start reading at main.py."""
