# Three agents answer alone. The most frequent answer wins, and only the winner's files are kept.
# orchestra-run --config examples/topologies/vote.yaml
goal: Fix the worst bug that you can find. Answer with the name of the function that held it.
topology: vote
agents:
  - {id: skimmer, instruction: Start from the code.}
  - {id: prober, instruction: Start by running the code on awkward inputs.}
  - {id: historian, instruction: Start from the latest commits.}
