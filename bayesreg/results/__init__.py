"""The classes users hold. They are thin: each verb checks its arguments and calls into the folders above."""
