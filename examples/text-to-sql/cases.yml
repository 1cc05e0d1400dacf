- id: revenue
  vars: {question: "What do the paid orders add up to?"}
  input: {$file: shop.sql}
  reference: SELECT SUM(total) / 100.0 FROM orders WHERE status = 'paid'
- id: largest
  vars: {question: "What is the total of the largest order?"}
  input: {$file: shop.sql}
  reference: SELECT MAX(total) / 100.0 FROM orders
- id: average
  vars: {question: "What is the average total of an order?"}
  input: {$file: shop.sql}
  reference: SELECT AVG(total) / 100.0 FROM orders
- id: by-status
  vars: {question: "Give each status, and what its orders add up to."}
  input: {$file: shop.sql}
  reference: SELECT status, SUM(total) / 100.0 FROM orders GROUP BY status
- id: by-month
  vars: {question: "Give each month as YYYY-MM with the sum of its orders, the earliest first."}
  input: {$file: shop.sql}
  reference: SELECT substr(placed_on, 1, 7), SUM(total) / 100.0 FROM orders GROUP BY 1 ORDER BY 1
- id: by-town
  vars: {question: "Give each town that has orders, and their sum."}
  input: {$file: shop.sql}
  reference: SELECT town, SUM(total) / 100.0 FROM orders JOIN customers ON customers.id = customer_id GROUP BY town
- id: over-fifty
  vars: {question: "Give the ids of the orders of over 50 dollars."}
  input: {$file: shop.sql}
  reference: SELECT id FROM orders WHERE total / 100.0 > 50
- id: owed
  vars: {question: "Give the name of each customer with open orders, and what they owe."}
  input: {$file: shop.sql}
  reference: SELECT name, SUM(total) / 100.0 FROM orders JOIN customers ON customers.id = customer_id WHERE status = 'open' GROUP BY name
- id: never-ordered
  vars: {question: "Give the names of the customers who never ordered."}
  input: {$file: shop.sql}
  reference: SELECT name FROM customers WHERE id NOT IN (SELECT customer_id FROM orders)
- id: towns
  vars: {question: "How many towns have customers?"}
  input: {$file: shop.sql}
  expected: [[3]]
