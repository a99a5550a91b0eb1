"""The COCO caption scores and checks of text health. Imports no torch."""
