-- Purpose: each outcome's status in each window. Window a-b runs from the day after the a-th
--   anniversary of the test to the b-th; the first includes the day of the test.
-- Grain: one row for each person in the cohort, outcome and window.
WITH test_days AS (
    SELECT DISTINCT se_date FROM follow_up
),

spans AS (
    SELECT
        se_date,
        label::WINDOW_NAME AS "window",
        (se_date + to_years(from_year))::DATE + (from_year > 0)::INTEGER AS opens,
        (se_date + to_years(to_year))::DATE AS closes
    FROM test_days
    CROSS JOIN window_years
)

SELECT
    person,
    outcome,
    "window",
    CASE
        WHEN end_date < opens THEN 'not_at_risk'::STATUS
        WHEN end_date > closes OR (end_date = closes AND status = 'censored'::STATUS)
            THEN 'event_free'::STATUS
        ELSE status
    END AS status
FROM outcomes
INNER JOIN spans ON se_date = end_date - days
