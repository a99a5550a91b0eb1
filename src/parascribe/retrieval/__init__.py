"""Finding pictures by describing them."""
