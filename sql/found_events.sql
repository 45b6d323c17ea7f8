-- Purpose: every event in each person's whole history, with the row that shows it.
-- Grain: one row for each event and row. `stay_start` is null unless a hospital stay shows it.
WITH shown AS (
    SELECT
        person,
        'all_cause_death' AS event,
        death_date AS event_date,
        source,
        row_id
    FROM deaths
    UNION ALL BY NAME
    SELECT
        *,
        'deaths' AS source
    FROM certificate_events
    UNION ALL BY NAME
    SELECT
        *,
        'mi' AS event,
        'hes' AS source
    FROM hospital_mis
    UNION ALL BY NAME
    SELECT
        *,
        'stroke' AS event,
        'hes' AS source
    FROM hospital_strokes
    UNION ALL BY NAME
    SELECT
        *,
        'hes' AS source
    FROM admission_events
    UNION ALL BY NAME
    SELECT
        hospital_mis.*,
        'nonfatal_mi' AS event,
        'hes' AS source
    FROM hospital_mis
    LEFT JOIN deaths USING (person)
    WHERE death_date IS NULL OR death_date - event_date > $mi_fatal_within_days
)

-- The extracts may lack the columns for an event that the job does not ask for.
SELECT *
FROM shown
SEMI JOIN outcome_events USING (event)
