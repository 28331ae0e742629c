"""What `spamd status` and `spamd doctor` find out."""
