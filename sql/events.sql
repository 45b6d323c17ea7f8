-- Purpose: the cohort's events over its whole history.
-- Grain: one row for each person, event and day.
SELECT
    person,
    event,
    event_date,
    max(source) AS source
FROM judged_events
GROUP BY person, event, event_date
