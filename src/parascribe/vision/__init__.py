"""From pictures to regions: frozen encoders, their cache, and precomputed features."""
