"""Cases, shapes and second opinions that the tests share."""
