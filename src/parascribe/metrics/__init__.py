"""The COCO caption scores, measures of invention, and checks of text health. Imports no torch."""
