"""The processes of `spamd serve`: their start-up, supervision and metrics."""
