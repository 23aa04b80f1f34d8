"""The tables as they are today, one module for each part of the product."""
