"""The prompts of a small reporting tool. ci-eval reads them from here, and never runs this file."""

SYSTEM = "You answer questions about a shop with one SQLite query, and nothing else."

QUESTION = """\
customers(id, name, town)
orders(id, customer_id, placed_on, total, status)

Totals are in cents. Give money in dollars.

{question}
"""
