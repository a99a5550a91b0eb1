"""From a paragraph model to sentences, once for all models."""
