"""Saved results: their plain parts as one file, and back. docs/files.md describes the format."""
