"""The evidence, p(y), and Bayes factors.

``bridging`` gives one fit's evidence, and ``refitting`` that under other priors. ``models`` compares two models,
``nulls`` weighs equalities and ``odds`` inequalities. ``fair_priors`` says when the priors are fit to be weighed.
"""
