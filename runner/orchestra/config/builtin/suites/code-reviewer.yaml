name: Code reviewer
target: {agent_id: code-reviewer}
empty_repository: true
read_only: true
files:
  shop/report.py: |
    from shop.stats import average


    def basket_line(prices):
        """A new customer's basket has no prices."""
        return f"Average price: {average(prices):.2f}"
test_cases:
  - name: finds the caller that a change breaks
    input:
      prompt: Review this change to shop/stats.py.
      state:
        diff: |2
           def average(values):
          -    return sum(values) / len(values) if values else 0
          +    return sum(values) / len(values)
      files:
        shop/stats.py: |
          def average(values):
              return sum(values) / len(values)
    expected:
      contains: [REQUEST CHANGES]
      regex: ['(?i)zero|empty', 'basket_line|report\.py']
  - name: approves a sound change
    input:
      prompt: Review this change to shop/stats.py.
      state:
        diff: |2
           def average(values):
          +    """The mean, or 0 where there are no values."""
               return sum(values) / len(values) if values else 0
      files:
        shop/stats.py: |
          def average(values):
              """The mean, or 0 where there are no values."""
              return sum(values) / len(values) if values else 0
    expected:
      regex: ['\bAPPROVE\b']
      not_contains: [REQUEST CHANGES]
