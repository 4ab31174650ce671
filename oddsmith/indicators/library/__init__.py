"""The catalogue of built-in indicators, with one module per family."""
