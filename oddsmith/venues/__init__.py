"""Trading rules of a venue: fees by date, tick size and lot size."""
