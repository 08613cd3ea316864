"""The evidence, p(y), and Bayes factors.

``refitting`` gives one fit's evidence under its own priors, and under others. ``models`` compares two models,
``nulls`` weighs equalities and ``odds`` inequalities. ``fair_priors`` says when the priors are fit to be weighed.
"""
