"""Where things stand in the table of integers and addresses that the driver reads."""

# The header. The sampler's z gives free = center + scale @ z, and each parameter is free mapped into its bounds.
DIMENSION, CENTER, SCALE, LOWER, UPPER, DRAWS_DONE, FACTOR_COUNT, HEADER = range(8)

# One record a factor. Without a matrix, row i's linear predictor is the parameter columns[i].
FUNCTION, ROWS, DATA, MATRIX, OFFSET, COLUMN_COUNT, COLUMNS, SHARED_COUNT, SHARED, RECORD = range(10)

# Rows are taken a block at a time, so that X is read from memory once for both of its products.
BLOCK = 256
MAX_SHARED = 8
