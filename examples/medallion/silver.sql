-- Silver has only the orders that make sense.
CREATE OR REFRESH STREAMING TABLE orders (
  CONSTRAINT has_id       EXPECT (id IS NOT NULL) ON VIOLATION FAIL UPDATE,
  CONSTRAINT positive     EXPECT (amount > 0) ON VIOLATION DROP ROW,
  CONSTRAINT has_customer EXPECT (customer_id IS NOT NULL)
) AS
SELECT id, customer_id, day, CAST(amount AS DECIMAL(10, 2)) AS amount FROM STREAM raw_orders;

-- Each customer has one row for each city, with the days from and until which it held.
CREATE OR REFRESH STREAMING TABLE customers;

CREATE FLOW customer_changes AS AUTO CDC INTO customers
FROM STREAM customer_events
KEYS (id)
APPLY AS DELETE WHEN op = 'D'
SEQUENCE BY day
COLUMNS * EXCEPT (op, day)
STORED AS SCD TYPE 2;
