"""The SQL sink, for PostgreSQL and CrateDB.

`database` commits units of work on the connections of `pool`. `table` and `storing` decide when a
row counts as stored. All that differs between the two servers is behind `dialect`, in the folders
`postgres` and `crate`.
"""
