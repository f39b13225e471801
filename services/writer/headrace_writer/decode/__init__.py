"""Messages to rows, without I/O.

`payloads` reads the bytes, `mapping` fills the columns, and `times` doubts what a clock says.
"""
