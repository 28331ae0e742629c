"""The Postfix on this machine: its settings, and whether they are safe with ours."""
