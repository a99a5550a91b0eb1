"""Pictures, text and data sets as users have them. Imports no torch."""
