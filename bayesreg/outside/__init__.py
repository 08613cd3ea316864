"""Models that have no formula: anyone's draws, and any PyMC model."""
