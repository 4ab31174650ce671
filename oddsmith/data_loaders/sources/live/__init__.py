"""Live data from Polymarket's public API. This package is read-only: it cannot place orders."""
