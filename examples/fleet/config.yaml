# The workers' own settings: accounts, a forge, and whatever they should trust.
temporal:
  address: temporal:7233
max_concurrent_runs: 4
