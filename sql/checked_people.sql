-- Purpose: what each extract records about one person, for the expectations that compare extracts.
--   A column is null where the comparison does not apply.
-- Grain: one row for each person with an eligible test.
WITH hospital_records AS (
    SELECT
        person,
        max(epistart) AS last_episode_start,
        max(epiend) FILTER (dismeth = '4') AS fatal_episode_end,
        CASE WHEN fatal_episode_end >= last_episode_start THEN fatal_episode_end END
            AS hospital_death_date
    FROM finished_episodes
    GROUP BY person
),

notified_deaths AS (
    SELECT
        person,
        min(coalesce(notified_death_date, rfr_pds_bus_eff_from)) AS notified_date
    FROM demographic_rows
    WHERE derived_rfr = 'DEA' OR formal_death
    GROUP BY person
)

SELECT
    se_date,
    death_date,
    last_episode_start,
    coalesce(hospital_death_date, notified_date) AS reported_death_date,
    abs(death_date - hospital_death_date) AS days_from_hospital_death,
    abs(death_date - notified_date) AS days_from_notified_death,
    CASE WHEN hospital_death_date <= $deaths_complete_to THEN death_date IS NOT NULL END
        AS hospital_death_is_registered,
    CASE WHEN notified_date <= $deaths_complete_to THEN death_date IS NOT NULL END
        AS notified_death_is_registered,
    CASE WHEN in_demographics AND death_date IS NOT NULL THEN notified_deaths.person IS NOT NULL END
        AS registered_death_is_notified,
    CASE WHEN (in_hes OR in_deaths) AND NOT $assume_traced THEN in_demographics END
        AS is_in_demographics
FROM eligible
INNER JOIN traces USING (person)
LEFT JOIN registered_deaths USING (person)
LEFT JOIN hospital_records USING (person)
LEFT JOIN notified_deaths USING (person)
