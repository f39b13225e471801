"""`MASK`: takes personal data out of records, before anything else reads or keeps them."""
