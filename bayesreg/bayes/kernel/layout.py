"""Where things stand in the tables of integers and addresses that the compiled code reads.

The driver's vector theta holds the parameters, then for a grouped model z and x (see ``effects``).
The sampler's point holds the whitened parameters, then z unless that is left at zero.
"""

# The header. The sampler's point gives free = center + scale @ point, and theta is free mapped into its bounds.
DIMENSION, CENTER, SCALE, LOWER, UPPER, SAMPLED_Z, THETA_SIZE, GROUPS, DRAWS_DONE, FACTOR_COUNT = range(10)
RIVAL, OTHER_RIVAL, RIVAL_MAP, HEADER = range(10, 14)

# One record a factor. Without a matrix, row i's linear predictor is theta[columns[i]].
FUNCTION, ROWS, DATA, MATRIX, OFFSET, COLUMN_COUNT, COLUMNS, SHARED_COUNT, SHARED = range(9)
SPARSE_COUNT, SPARSE_PLACES, SPARSE_VALUES, RECORD = range(9, 13)

# The record of a model's group effects, followed by one for each term; and its floating-point numbers.
EFFECTS_FUNCTION, WORK_SIZE, SIZE, LATENT, FIRST_Z, STARTS, ROW_LIST, DATA_GRAM, PRIOR_GRAM = range(9)
ORIGIN, MIXING, DISPERSION, INTEGRATED, NUMBERS, TERM_COUNT, EFFECTS_HEADER = range(9, 16)
WIDTH, LEVELS, FIRST_EFFECT, FIRST_SD, TERM_RECORD = range(5)
POWER, REFERENCE, FLOOR, INTEGRATED_ROWS = range(4)
FORWARD, BACKWARD = range(2)

# Rows are taken a block at a time, so that X is read from memory once for both of its products.
BLOCK = 256
MAX_SHARED = 8
