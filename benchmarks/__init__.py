"""Programs that measure spamd. Run each from the top of the checkout, as `python -m benchmarks.speed`."""
