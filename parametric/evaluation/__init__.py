"""Whole properties: one evaluator, and its interpretations at points."""
