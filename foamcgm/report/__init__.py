"""Pages and pictures, from tables and arrays: the report and the live view."""
