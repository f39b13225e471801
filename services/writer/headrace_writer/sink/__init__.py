"""The database.

`loader` is the door: it has `batch` gather rows from the spool, and `tables` store them.
`layout` chooses the table's key, and `room` shares the memory for batches among the routes.
"""
