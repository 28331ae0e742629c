"""From bytes to a readable message: MIME, text, identity, header stamping and mailbox formats."""
