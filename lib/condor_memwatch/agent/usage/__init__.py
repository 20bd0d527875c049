"""Puts what each job really uses in its ad. Start reading at tracker.py."""
