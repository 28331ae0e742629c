"""From bytes to a readable message: MIME, text, identity, and the marks that filters put on it."""
