"""This machine's files and programs, and whether those make progress."""
