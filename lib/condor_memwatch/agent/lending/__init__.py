"""Lends the memory that jobs request and do not use. Start reading at lender.py."""
