"""The built-in sources of market data, with one module per source or file layout."""
