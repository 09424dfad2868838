# Each run goes to the next agent. Give them different models or accounts to spread the load.
# orchestra-run --config examples/topologies/round_robin.yaml
goal: Make one small improvement.
topology: round_robin
agents:
  - {id: coder, instruction: Fix a bug.}
  - {id: writer, instruction: Mend the documentation.}
