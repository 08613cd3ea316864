"""Summaries, predictions, diagnostics, checks and cross-validation: functions of a spec and its uncertainty."""
