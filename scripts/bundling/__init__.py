"""Building the volunteers' app, for this machine and for others."""
