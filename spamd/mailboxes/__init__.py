"""Where messages are kept: files, mailboxes and archives, and which of them a user means to teach."""
