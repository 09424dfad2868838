"""`orchestra ui`: runs in the browser."""
