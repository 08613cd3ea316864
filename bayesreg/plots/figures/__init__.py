"""Tables in, Matplotlib figures out. Nothing here knows of models."""
