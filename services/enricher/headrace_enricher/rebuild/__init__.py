"""`rebuild`: a new index takes the place of the one that ES_INDEX names."""
