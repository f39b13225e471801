"""CouchDB: documents by id, by range and by change. Nothing here writes to it."""
