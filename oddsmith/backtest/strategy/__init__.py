"""The kinds of strategy. A strategy decides on positions; the engine executes them."""
