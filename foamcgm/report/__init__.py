"""Text, pages and pictures, from tables and arrays: the terminal, the report and the live view."""
