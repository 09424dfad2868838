"""Gets engines' programs into sandboxes."""
