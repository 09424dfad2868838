"""Pictures of the project's app before and after a change. They inform the review, and never the verdict."""
