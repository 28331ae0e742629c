"""The watched folders: finding the files in them, and turning each into lessons once."""
