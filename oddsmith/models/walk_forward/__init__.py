"""Walk-forward refitting, which turns features into out-of-sample forecasts."""
