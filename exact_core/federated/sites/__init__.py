"""What each site ends with: a model, and its scores beside those of training alone."""
