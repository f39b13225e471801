"""The SQL sink, for PostgreSQL and CrateDB.

`database` holds the connections, `table` and `storing` decide when a row counts as stored, and
`postgres` and `crate` (with `crate_errors`) hold what differs between the two servers. `schema`,
`settings`, `spelling`, `batches` and `binary` do no I/O and do not import the driver.
"""
