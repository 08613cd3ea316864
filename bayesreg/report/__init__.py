"""What models and results say about themselves: as plain text, notebook HTML, or one self-contained page."""
