"""Pictures of the project's app before and after a change. They can cast doubt on it, and never prove it."""
