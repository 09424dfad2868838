# A lead delegates, and one of its workers leads a team of its own.
# orchestra-run --config examples/topologies/hierarchical.yaml
goal: Find one bug, fix it, and document the right behaviour.
topology: hierarchical
agents:
  - id: lead
    role: Splits the goal and judges the result
    tools: [workspace_file_router]
  - id: engineering
    role: Gets code changed and tested
    tools: [workspace_file_router]
    team:
      - {id: coder, role: Changes code}
      - {id: tester, role: Writes tests}
  - id: writer
    role: Writes documentation
