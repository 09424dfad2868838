name: Pull request review
role: Three reviews side by side, checked and merged into one
type: sequential
agents:
  - id: reviews
    type: parallel
    agents:
      - {ref: code-reviewer, output_key: code_review}
      - {ref: security-scanner, output_key: security_review}
      - {ref: code-analyzer, output_key: analysis}
  - id: review-editor
    role: Merges the reviews into one
    tools: [workspace_file_router]
    output_key: review
    instruction: |
      Turn three reports on one change into the single review that its author will read.

      Open the code at each finding. Drop those that it does not bear out and those that the change did not
      cause, and merge those with one cause. Start with APPROVE or REQUEST CHANGES and a sentence of reason.
      Then list what is left, worst first, each with its severity, path:line, what goes wrong and the fix.

      Code review:
      {code_review}

      Security review:
      {security_review}

      Analysis:
      {analysis}
