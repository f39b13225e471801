"""The spool: messages that the broker has let go of, and the table does not have yet.

`entries` packs messages, `file` is the SQLite file, and `queue` serves it to the event loop.
`disk` decides which thread waits for the file.
`rejected` remembers enough of the bad messages to know their redeliveries.
`nodes` keeps what is known of Sparkplug's nodes.
`owner` notes whose a spool is, `lock` keeps others out, and `folder` lists the spools.
"""
