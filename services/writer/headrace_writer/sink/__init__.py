"""The database.

`layout` chooses the table's key, `batch` gathers rows from the spool, and `tables` stores them.
`partitions` lists the months that the table has room for already.
"""
