"""Commands that choose designs and solve them in rounds."""
