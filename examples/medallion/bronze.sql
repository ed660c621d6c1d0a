-- A medallion pipeline. In the project's folder:
--   delta-sql --warehouse lake pipeline run examples/medallion
-- Put more files into landing/ and run it again: only those are read.

-- Bronze keeps what arrives, and where it came from.
CREATE OR REFRESH STREAMING TABLE raw_orders AS
SELECT *, _metadata.file_name AS source_file
FROM STREAM read_files('examples/medallion/landing/orders');

CREATE OR REFRESH STREAMING TABLE customer_events AS
FROM STREAM read_files('examples/medallion/landing/customers');
