name: Code analyzer
target: {agent_id: code-analyzer}
empty_repository: true
read_only: true
files:
  shop/main.py: |
    from shop.cart import cart_total
    from shop.invoice import invoice_total


    def checkout(prices):
        return {"shown": cart_total(prices), "charged": invoice_total(prices)}
  shop/cart.py: |
    def cart_total(prices):
        return round(sum(prices) * 1.21, 2)
  shop/invoice.py: |
    def invoice_total(prices):
        return round(sum(prices) * 1.19, 2)


    def fax_header(customer):
        return f"FAX FOR {customer.upper()}"
test_cases:
  - name: finds logic that has drifted, and dead code
    input:
      prompt: Explain the package shop, and say what most deserves work.
    expected:
      contains: [checkout, fax_header]
      regex: ['1\.21|21 ?%', '1\.19|19 ?%', '\.py:\d', '(?i)unused|dead|never (called|used)|no callers?']
