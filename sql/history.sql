-- Purpose: what the episodes that ended in a look-back show. It is unknown, not "no", where the
--   files do not cover the look-back.
-- Grain: one row for each person in the cohort and landmark.
WITH seen AS (
    SELECT
        person,
        landmark,
        row_id,
        stay,
        emergency
    FROM look_backs
    INNER JOIN stays USING (person)
    WHERE
        covered
        AND epiend BETWEEN first_day AND last_day
        -- An episode that starts on the day of the test may be coded from the test's own result.
        -- A later landmark includes its own day, since follow-up from it starts on the next.
        AND (epistart < last_day OR landmark > 0)
),

seen_stays AS (
    SELECT DISTINCT
        person,
        landmark,
        stay,
        emergency
    FROM seen
),

admissions AS (
    SELECT
        person,
        landmark,
        count(*) AS stay_count,
        count_if(emergency) AS emergency_count
    FROM seen_stays
    GROUP BY person, landmark
),

conditions AS (
    SELECT
        person,
        landmark,
        list(list) AS lists
    FROM seen
    INNER JOIN listed_codes USING (row_id)
    WHERE starts_with(list, 'history_')
    GROUP BY person, landmark
)

SELECT
    person,
    landmark,
    CASE WHEN covered THEN coalesce(lists, []) END AS lists,
    CASE WHEN covered THEN coalesce(stay_count, 0)::INTEGER END AS history_admissions,
    CASE WHEN covered THEN coalesce(emergency_count, 0)::INTEGER END
        AS history_emergency_admissions
FROM look_backs
LEFT JOIN admissions USING (person, landmark)
LEFT JOIN conditions USING (person, landmark)
