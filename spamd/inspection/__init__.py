"""What `status`, `doctor`, `explain` and `words` find out."""
