"""Formula text and a frame in; a frozen ``Design`` that can encode new rows out.

In pipeline order: ``syntax`` parses, ``terms`` expands, ``columns`` reads the data,
``expressions`` evaluates with ``functions``, ``spelling`` checks labels, ``factor_coding`` chooses contrasts,
``design`` lays out the matrix, ``factorization`` reduces it.
"""
