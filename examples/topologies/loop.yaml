# A coder tries again until a judge scores the work 0.8. The other endings are exit_loop and checks.
# orchestra-run --config examples/topologies/loop.yaml
goal: Find one bug and fix it, with a test.
topology: loop
judge: judge
threshold: 0.8
max_iterations: 3
agents:
  - id: coder
  - id: judge
    instruction: A fix without a test scores at most 0.5.
    tools: [workspace_linter, search]
