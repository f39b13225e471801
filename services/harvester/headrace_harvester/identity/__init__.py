"""Which known file, if any, a listed file is."""
