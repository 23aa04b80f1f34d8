"""The public Python interface, described in docs/python.md. Every other package is internal."""

from exact_core.errors import ExactError

__all__ = ["ExactError"]
