"""`train --mailboxes`: learns from where users have left their mail."""
