# A vote that fails the run unless two of the three agree.
# orchestra-run --config examples/topologies/consensus.yaml
goal: Is this commit fit to release? Answer yes or no.
topology: consensus
quorum: 2
agents:
  - {id: security, instruction: Judge by its security., tools: [workspace_file_router]}
  - {id: quality, instruction: Judge by its tests., tools: [workspace_file_router]}
  - {id: docs, instruction: Judge by its documentation., tools: [workspace_file_router]}
