"""Maximise a family's likelihood over arrays. Both the classical fits and the default priors stand on this."""
