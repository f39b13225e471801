"""JSON documents, read exactly."""
