"""The posterior of a model with group effects, as something to sample. ``kernel.effects`` explains the idea.

A vector x holds the effects, largest term first since that keeps the factor sparse, and then the coefficients in a
well-conditioned basis. Coefficients with normal or flat priors are solved for along with the effects. Any others are
left to NUTS, as are the family's and the groups' parameters.

``basis`` deals with the coefficients, ``system`` with the sparse matrix, ``curvature`` with each row's part in it,
``starts`` with rough fits, and ``problems`` puts them together.
"""
