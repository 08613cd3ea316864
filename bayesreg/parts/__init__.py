"""The named parts of a model: its parameters, their blocks and transforms, and the predictors made of terms."""
