-- Purpose: the stretch of HES behind each prediction, made at the test or at a later landmark,
--   and whether the files cover all of it.
-- Grain: one row for each person in the cohort and landmark.
WITH test_days AS (
    SELECT DISTINCT se_date FROM follow_up
),

spans AS (
    SELECT
        se_date,
        landmark,
        (se_date + to_years(landmark))::DATE AS last_day,
        (last_day - to_years($look_back_years))::DATE AS first_day
    FROM test_days
    CROSS JOIN landmarks
),

judged AS (
    SELECT
        *,
        list_has_all(
            $covered_years::BIGINT[],
            generate_series(year(first_day - INTERVAL 3 MONTH), year(last_day - INTERVAL 3 MONTH))
        ) AS has_files
    FROM spans
)

SELECT
    person,
    landmark,
    first_day,
    last_day,
    has_files AND last_day <= hospital_stop AS covered
FROM follow_up
INNER JOIN judged USING (se_date)
WHERE reason IS NULL
