"""`report`: gathers what a study holds, section by section."""
