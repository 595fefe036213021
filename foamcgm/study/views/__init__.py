"""Shows a study: pictures, the report and the live view."""
