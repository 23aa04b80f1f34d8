"""Tables with text and gaps, read by a schema on which all sites agree."""
