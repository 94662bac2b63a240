"""Files of embeddings or codes, as other programs read and write them."""
