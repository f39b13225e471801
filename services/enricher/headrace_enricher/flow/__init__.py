"""What every stage moves data with: bounded replies, batches, and the errors between them."""
