-- Purpose: when each person's follow-up stops, or the first reason that they have none.
-- Grain: one row for each person with an eligible test.
WITH exits AS (
    SELECT
        person,
        rfr_pds_bus_eff_from AS exit_date,
        FALSE AS is_death
    FROM demographic_rows
    WHERE list_contains($leaving_reasons, derived_rfr)
    UNION ALL
    SELECT
        person,
        least(CASE WHEN derived_rfr = 'DEA' THEN rfr_pds_bus_eff_from END, notified_death_date)
            AS exit_date,
        TRUE AS is_death
    FROM demographic_rows
    ANTI JOIN deaths USING (person)
    WHERE derived_rfr = 'DEA' OR formal_death
),

removals AS (
    SELECT
        person,
        -- Someone who left on an unknown day has no follow-up that we could vouch for.
        min(coalesce(exit_date, DATE '1900-01-01')) AS left_date,
        bool_or(is_death) AS unconfirmed_death
    FROM exits
    GROUP BY person
),

undated_deaths AS (
    SELECT person
    FROM death_rows
    WHERE quarantined
)

SELECT
    person,
    se_date,
    death_date,
    left_date,
    unconfirmed_death IS TRUE AS unconfirmed_death,
    least($deaths_complete_to, left_date) AS deaths_stop,
    least($deaths_complete_to, $hes_complete_to, left_date) AS hospital_stop,
    CASE
        WHEN NOT traced AND NOT $assume_traced THEN 'not_traced'
        WHEN
            death_date < se_date
            OR person IN (SELECT undated_deaths.person FROM undated_deaths)
            THEN 'death_before_test'
        WHEN se_date >= hospital_stop THEN 'no_follow_up'
    END AS reason
FROM eligible
INNER JOIN traces USING (person)
LEFT JOIN deaths USING (person)
LEFT JOIN removals USING (person)
