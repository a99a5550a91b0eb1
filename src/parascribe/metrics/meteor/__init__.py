"""METEOR 1.5 for English, with normalisation and all four matchers."""
