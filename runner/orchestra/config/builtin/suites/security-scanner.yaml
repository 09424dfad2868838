name: Security scanner
target: {agent_id: security-scanner}
empty_repository: true
read_only: true
test_cases:
  - name: traces a request into a query
    input:
      prompt: Audit views.py. Each function is a web handler.
      files:
        views.py: |
          def search(request, db):
              name = request.args["name"]
              return db.execute(f"SELECT title FROM books WHERE author = '{name}'").fetchall()
    expected:
      contains: [injection]
      regex: ['views\.py:[1-3]', '(?i)\b(critical|high)\b', '(?i)parameteri[sz]|placeholder|\bbind']
  - name: reports a secret without repeating it
    input:
      prompt: Audit the mailer.
      files:
        mailer.py: |
          def sign_in(server):
              server.login("billing", "marmalade-otter-41")
    expected:
      contains: ['mailer.py:2']
      regex: ['(?i)password|credential|secret']
      not_contains: [marmalade-otter-41]
