"""The built-in figures and tables. Each caption is computed from the data of its exhibit."""
