name: Explorer
target: {agent_id: explorer}
empty_repository: true
read_only: true
files:
  client/defaults.py: |
    ATTEMPTS = 3
    UPLOAD_ATTEMPTS = ATTEMPTS + 4
  client/upload.py: |
    from client import defaults


    def upload(send, data):
        return any(send(data) for _ in range(defaults.UPLOAD_ATTEMPTS))
test_cases:
  - name: follows a value to where it is set
    input:
      prompt: How many times is an upload tried, at most?
    expected:
      regex: ['(?i)\b(7|seven)\b', 'defaults\.py:\d']
  - name: says when something is not there
    input:
      prompt: Which function encrypts uploads?
    expected:
      judge: It says that the code has no such function, says what it searched for, and invents none.
