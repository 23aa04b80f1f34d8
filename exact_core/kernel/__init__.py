"""Compiled arithmetic that gives the same bits on every CPU (docs/arithmetic.md)."""
