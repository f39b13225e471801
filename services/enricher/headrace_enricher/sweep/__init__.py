"""`sweep`: fills the markers in an index that another program loads."""
