-- Purpose: the series whose last months are compared with the years before.
-- Grain: one row for each extract and day. A person counts once in a month.
SELECT
    'hes_apc' AS dataset,
    row_date,
    count(*) AS row_count
FROM background_episodes
GROUP BY row_date
UNION ALL
SELECT
    'deaths' AS dataset,
    death_date AS row_date,
    count(*) AS row_count
FROM registered_deaths
GROUP BY death_date
