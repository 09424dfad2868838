# The first agent proposes, the second criticises, the first revises, and a judge has the last word.
# orchestra-run --config examples/topologies/debate.yaml
goal: Find one bug and fix it, with a test.
topology: debate
rounds: 1
judge: judge
agents:
  - id: coder
  - id: sceptic
    instruction: Try to break the fix.
  - id: judge
    tools: [workspace_linter, search]
