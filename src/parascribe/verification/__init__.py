"""Checking sentences against a picture, and choosing a paragraph from them."""
