-- Purpose: each death: the registered one, else a hospital's record of a death after which no
--   episode starts.
-- Grain: one row for each person who died.
WITH last_starts AS (
    SELECT
        person,
        max(epistart) AS last_start
    FROM finished_episodes
    GROUP BY person
)

SELECT
    person,
    death_date,
    cause,
    'deaths' AS source,
    row_id
FROM registered_deaths
UNION ALL
SELECT
    person,
    min(epiend) AS death_date,
    NULL AS cause,
    'hes' AS source,
    arg_min(row_id, (epiend, row_id)) AS row_id
FROM finished_episodes
INNER JOIN last_starts USING (person)
ANTI JOIN registered_deaths USING (person)
WHERE dismeth = '4' AND last_start <= epiend
GROUP BY person
