agents:
  - id: lead
    role: Does the work, and decides when it is done
    instruction: >-
      Do the work yourself. Send explorer a question only when answering it would mean reading many files.
      Ask reviewer to look at a large or risky change before you finish. It is given the goal and the diff.
  - ref: explorer
  - ref: reviewer
