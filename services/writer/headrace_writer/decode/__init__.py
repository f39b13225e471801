"""Messages to rows, without I/O: `payloads` reads the bytes, and `mapping` fills the columns."""
