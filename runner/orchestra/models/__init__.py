"""Models as agents see them: providers, prices, budgets, retries and fallbacks."""
