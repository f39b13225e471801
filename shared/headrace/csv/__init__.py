"""The one reader of CSV, for the harvester's files and the writer's payloads.

`punctuation` is the syntax, `headers` says which lines are headers, and `names` what they name.
`grouping` joins lines to records, and `reader` gives the fields of those to a mapping.
"""
