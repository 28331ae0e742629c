"""The demo: its tour, its stand-in for a mail server, and its synthetic, model-labelled sample mail."""
