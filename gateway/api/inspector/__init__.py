"""A page that shows what the model really said."""
