"""Readers and writers of `Table`."""
