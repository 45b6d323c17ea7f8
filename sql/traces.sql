-- Purpose: the extracts in which each person was found.
-- Grain: one row for each person with an eligible test.
WITH found AS (
    SELECT
        person,
        person IN (SELECT demographic_rows.person FROM demographic_rows) AS in_demographics,
        person IN (SELECT hes_rows.person FROM hes_rows) AS in_hes,
        person IN (SELECT death_rows.person FROM death_rows) AS in_deaths
    FROM eligible
)

SELECT
    *,
    in_demographics OR in_hes OR in_deaths AS traced
FROM found
