"""Which known content, if any, a listed file holds. Nothing here does I/O.

SFTP has no inodes, so `verdict.identify` decides by a file's bytes and by its history together.
`names` knows how rotation renames, `marks` and `digests` hash the bytes, `content` and `catalog`
are what the ledger remembers, and `history` sets that beside a listing.
"""
