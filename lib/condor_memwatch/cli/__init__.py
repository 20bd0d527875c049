"""Arguments and rendering, one file a command."""
