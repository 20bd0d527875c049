"""The node's record of its incidents. Start reading at recorder.py."""
