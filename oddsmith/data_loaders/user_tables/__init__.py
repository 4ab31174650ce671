"""Loading of user-supplied tables: file formats, column roles, layouts and payouts."""
