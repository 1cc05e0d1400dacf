CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, town TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, placed_on TEXT, total INTEGER, status TEXT);
INSERT INTO customers VALUES (1, 'Bakery', 'Hill'), (2, 'Library', 'Vale'), (3, 'School', 'Vale'), (4, 'Mill', 'Ford');
INSERT INTO orders VALUES
  (1, 1, '2024-01-05', 1250, 'paid'), (2, 1, '2024-02-11', 9900, 'paid'), (3, 2, '2024-02-12', 4000, 'refunded'),
  (4, 3, '2024-02-20', 15050, 'paid'), (5, 2, '2024-03-01', 725, 'open'), (6, 3, '2024-03-09', 6000, 'open');
