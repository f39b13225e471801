"""`suggest`: from a sample of the traffic to a routes file.

`listening` or `files` fills a `Sample`, with the shape of each payload. `families` groups its
topics, and `plan` gives each group filters that no other route has. `proposals` adds the columns,
and `trial` runs the sample through them. Only the first step does I/O.
"""
