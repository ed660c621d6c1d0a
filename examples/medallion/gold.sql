-- Gold counts each order for the city in which its customer was on that day.
CREATE OR REFRESH MATERIALIZED VIEW sales_by_city AS
SELECT coalesce(c.city, 'unknown') AS city, count(*) AS orders, sum(o.amount) AS total
FROM orders AS o
LEFT JOIN customers AS c
  ON c.id = o.customer_id AND o.day >= c.__START_AT AND (o.day < c.__END_AT OR c.__END_AT IS NULL)
GROUP BY ALL;
