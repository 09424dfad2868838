"""The built-in topologies. Each is a function `async (context, group, task) -> Outcome`."""
