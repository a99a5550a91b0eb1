"""The PaG paper's analyses, for any trained model."""
