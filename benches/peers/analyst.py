"""Queries of the kinds that analysts type and that TPC-H and TPC-DS lack, on the events of a web shop."""

# Each query has one text, or delta-sql's and then DuckDB's.
QUERIES: dict[str, tuple[str, ...]] = {
    "newest_event_of_each_user": (
        """SELECT kind, count(*), sum(amount) FROM (
            SELECT * FROM events
            QUALIFY row_number() OVER (PARTITION BY user_id ORDER BY happened DESC, id) = 1)
        GROUP BY kind ORDER BY kind""",
    ),
    "best_sales_of_each_product": (
        """SELECT place, sum(amount) FROM (
            SELECT amount, dense_rank() OVER (PARTITION BY product_id ORDER BY amount DESC) AS place
            FROM events WHERE kind = 'purchase')
        WHERE place <= 5 GROUP BY place ORDER BY place""",
    ),
    "visits": (
        """SELECT count(*) FROM (
            SELECT happened, lag(happened) OVER (PARTITION BY user_id ORDER BY happened, id) AS before
            FROM events)
        WHERE before IS NULL OR happened > before + INTERVAL 30 MINUTE""",
    ),
    "running_total": (
        """SELECT count(DISTINCT user_id) FROM (
            SELECT user_id, sum(amount) OVER (PARTITION BY user_id ORDER BY id) AS spent FROM events)
        WHERE spent > 6000""",
    ),
    "moving_peak": (
        """SELECT sum(peak) FROM (
            SELECT max(millis) OVER (PARTITION BY country ORDER BY id ROWS 99 PRECEDING) AS peak
            FROM events WHERE kind = 'search')""",
    ),
    "first_and_last_touch": (
        """SELECT entry, final, count(*) FROM (
            SELECT min_by(country, id) AS entry, max_by(kind, id) AS final FROM events GROUP BY user_id)
        GROUP BY entry, final ORDER BY entry, final""",
    ),
    "hours_as_text": (
        """SELECT date_format(happened, 'yyyy-MM-dd HH'), count(*) AS n FROM events
        GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10""",
        """SELECT strftime(happened, '%Y-%m-%d %H'), count(*) AS n FROM events
        GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10""",
    ),
    "cohorts": (
        """SELECT CAST(date_trunc('month', joined) AS DATE),
            (year(happened) - year(joined)) * 12 + month(happened) - month(joined), count(*)
        FROM events GROUP BY 1, 2 ORDER BY 1, 2""",
    ),
    "sections": (
        "SELECT split(url, '/')[3], count(*) FROM events GROUP BY 1 ORDER BY 1",
        "SELECT split(url, '/')[4], count(*) FROM events GROUP BY 1 ORDER BY 1",
    ),
    "campaigns": (
        """SELECT upper(regexp_extract(url, 'from=([a-z]+)', 1)), sum(amount) FROM events
        WHERE url LIKE '%/garden/%' GROUP BY 1 ORDER BY 1""",
    ),
    "json_paths": (
        """SELECT properties:screen.theme, sum(CAST(get_json_object(properties, '$.cart[1]') AS INT))
        FROM events WHERE kind <> 'view' GROUP BY 1 ORDER BY 1""",
        """SELECT properties ->> '$.screen.theme', sum(CAST(properties ->> '$.cart[1]' AS INT))
        FROM events WHERE kind <> 'view' GROUP BY 1 ORDER BY 1""",
    ),
    "struct_fields": (
        "SELECT client.system, avg(client.width) FROM events WHERE client.width > 800 GROUP BY 1 ORDER BY 1",
    ),
    "latency": (
        """SELECT country, count(DISTINCT user_id), median(millis), percentile(millis, 0.99) FROM events
        GROUP BY country ORDER BY country""",
        """SELECT country, count(DISTINCT user_id), median(millis), quantile_cont(millis, 0.99) FROM events
        GROUP BY country ORDER BY country""",
    ),
    "baskets": (
        """SELECT size(products), count(*) FROM (
            SELECT collect_set(product_id) AS products FROM events WHERE kind <> 'view' GROUP BY user_id)
        GROUP BY 1 ORDER BY 1""",
        """SELECT len(products), count(*) FROM (
            SELECT list(DISTINCT product_id) AS products FROM events WHERE kind <> 'view' GROUP BY user_id)
        GROUP BY 1 ORDER BY 1""",
    ),
    "month_over_month": (
        """WITH monthly AS (
            SELECT product_id, year(happened) * 12 + month(happened) AS period, sum(amount) AS sales
            FROM events GROUP BY 1, 2)
        SELECT count(*) FROM monthly AS later
        JOIN monthly AS earlier ON later.product_id = earlier.product_id AND later.period = earlier.period + 1
        WHERE later.sales > 2 * earlier.sales AND later.sales * 10 > (SELECT max(sales) FROM monthly)""",
    ),
}
