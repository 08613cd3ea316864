"""Data files as people save them: ``files`` picks the reader, and the rest turn cells into a frame."""
