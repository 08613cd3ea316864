"""``result.plot``: ask a result for tables, and hand them to ``plots``. Imported only when a plot is wanted."""
