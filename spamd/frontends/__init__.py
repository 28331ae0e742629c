"""Each package here reads a protocol and applies a Decision."""
