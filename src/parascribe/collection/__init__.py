"""Which picture is which, what its text is, and who wrote that. Imports no torch."""
