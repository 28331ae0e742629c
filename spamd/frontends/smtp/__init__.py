"""SMTP and LMTP: the session with the client, the next hop, and who may send what."""
