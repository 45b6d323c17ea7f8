-- Purpose: whether each event falls after the index test, and so can be an outcome.
-- Grain: one row for each event and row, for people in the cohort.
SELECT
    person,
    event,
    event_date,
    source,
    row_id,
    CASE
        WHEN event_date < se_date THEN 'before_test'
        -- A stay that spans the test is the presentation that led to it.
        WHEN stay_start <= se_date AND NOT ($count_in_index_stay AND event_date > se_date)
            THEN 'index_stay'
        WHEN event_date - se_date <= blanking_days THEN 'blanked'
        ELSE 'after_test'
    END AS timing
FROM found_events
INNER JOIN follow_up USING (person)
LEFT JOIN blanking USING (event)
WHERE reason IS NULL
