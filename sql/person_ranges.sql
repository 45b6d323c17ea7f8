-- Purpose: the range of people, in order of study ID, who have rows.
-- Grain: one row for the deaths, and one for each financial year of HES.
WITH people AS (
    SELECT DISTINCT
        'hes_apc' AS dataset,
        year(epiend - INTERVAL 3 MONTH) AS financial_year,
        person
    FROM finished_episodes
    UNION ALL
    SELECT
        'deaths' AS dataset,
        NULL AS financial_year,
        person
    FROM registered_deaths
)

SELECT
    dataset,
    financial_year,
    min(person) AS first_person,
    max(person) AS last_person,
    count(*) AS person_count
FROM people
GROUP BY dataset, financial_year
