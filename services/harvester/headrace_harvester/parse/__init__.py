"""From the texts of records to typed rows and rejects."""
