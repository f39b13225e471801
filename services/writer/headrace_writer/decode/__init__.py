"""Messages to rows, without I/O.

`payloads` reads the bytes, `documents` picks those that are wanted, `mapping` fills the columns,
and `times` doubts what a clock says.
"""
