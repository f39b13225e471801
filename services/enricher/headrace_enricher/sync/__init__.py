"""`sync`: loads the index from CouchDB, and keeps it in step."""
