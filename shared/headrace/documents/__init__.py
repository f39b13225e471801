"""JSON documents, read exactly, and the one language in which all daemons look into them.

`syntax` reads a path or a template, `paths` finds its values, and `rest` what it leaves.
`records` is a batch as paths see it, and `conditions` says which of its records are meant.
"""
