"""The front end for the clients of SpamAssassin's daemon."""
