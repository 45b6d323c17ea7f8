-- Purpose: the cohort's registered deaths within follow-up from the years of ICD-9.
-- Grain: one row for each such death.
SELECT
    file_number,
    cause
FROM deaths
INNER JOIN follow_up USING (person)
INNER JOIN death_rows USING (row_id)
WHERE reason IS NULL AND deaths.death_date < $icd10_start AND deaths.death_date <= deaths_stop
