"""Tables and figures in; plain text, notebook HTML, or one self-contained page out."""
