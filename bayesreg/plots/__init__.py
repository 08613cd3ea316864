"""``result.plot``: each module works out what some plots show, and ``figures`` draws it."""
