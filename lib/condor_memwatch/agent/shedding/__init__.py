"""Ends a job before the kernel kills one. Start reading at shedder.py."""
