"""One module for each shape of team. A topology is a plain async function."""
