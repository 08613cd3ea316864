"""Classical fits of models with group terms: the likelihood with the effects integrated out, and its maximum.

Each term's effects are u = Lambda v, where v is standard normal and Lambda is a triangular root of their covariance
(Bates, Maechler, Bolker and Walker, 2015). The entries of every Lambda together are theta. With W the rows' curvature,

    K = Lambda' Z'WZ Lambda + I

is the precision of v given the data. Nothing is divided by Lambda, so a variance of zero is a point like any other.

``groupings`` and ``precision`` hold Z and K. A ``criterion`` is minus the log likelihood: exact in ``gaussian``, and
otherwise by ``laplace`` or ``quadrature``. ``fitting`` finds its minimum by ``descent``, and gives ``estimates``.
Arrays have a first axis of problems, so that several starts, or a batch of resamples, cost one pass through Python.
"""
