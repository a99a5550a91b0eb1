"""Training: recipes, one loop, and the objectives that it runs."""
