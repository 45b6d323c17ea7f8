-- Purpose: how and when follow-up ends: at the first event, a competing death or the stop.
-- Grain: one row for each person in the cohort and each outcome.
WITH first_events AS (
    SELECT
        person,
        outcome,
        min(event_date) AS first_date
    FROM judged_events
    INNER JOIN outcome_events USING (event)
    WHERE timing = 'after_test'
    GROUP BY person, outcome
),

kinds AS (
    SELECT
        outcome,
        bool_or(needs_hospital) AS needs_hospital
    FROM outcome_events
    GROUP BY outcome
),

stops AS (
    SELECT
        person,
        outcome,
        se_date,
        death_date,
        CASE WHEN needs_hospital THEN hospital_stop ELSE deaths_stop END AS stop_date
    FROM follow_up
    CROSS JOIN kinds
    WHERE reason IS NULL
)

SELECT
    person,
    outcome::OUTCOME_NAME AS outcome,
    CASE
        WHEN first_date <= stop_date THEN 'event'::STATUS
        WHEN death_date <= stop_date THEN 'competing_death'::STATUS
        ELSE 'censored'::STATUS
    END AS status,
    least(first_date, death_date, stop_date) AS end_date,
    (end_date - se_date)::INTEGER AS days
FROM stops
LEFT JOIN first_events USING (person, outcome)
