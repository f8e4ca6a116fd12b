"""Regressions on complete, standardised matrices, for the estimators to build on."""
