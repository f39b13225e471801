"""Messages to rows, without I/O. `mapping` is the door.

`payloads` unpacks the bytes, one of `formats` reads them, and `documents` divides them and picks
those that are wanted. Then `columns` fills a user's columns, or `values` gives a row for each
value. `times` doubts what a clock says, and `keeping` chooses what a reject holds.
"""
