name: Research
target: {workflow_id: research}
empty_repository: true
read_only: true
files:
  docs/backups.md: |
    # Backups

    The database is copied every night. Copies are deleted after 35 days.
  docs/restoring.md: |
    # Restoring

    Only the duty engineer may restore a backup.
test_cases:
  - name: answers from two documents, and cites both
    input:
      prompt: How long are backups kept, and who may restore one?
    expected:
      contains: ['35', duty engineer, backups.md, restoring.md]
  - name: says where the documents are silent
    input:
      prompt: In which country are backups stored?
    expected:
      judge: It says that the documents do not tell, and names no country.
