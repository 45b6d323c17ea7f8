-- Purpose: the columns of HES that the row expectations test. A code for "unknown" is null.
-- Grain: one row for each finished episode that ended by `complete_to`.
WITH second_diagnoses AS (
    SELECT
        row_id,
        code AS second_diagnosis
    FROM codes
    WHERE slot = 2 AND system = 'diagnosis'
),

main_procedures AS (
    SELECT
        row_id,
        code AS main_procedure
    FROM codes
    WHERE slot = 1 AND system = 'procedure'
)

SELECT
    file_number::INTEGER AS file_number,
    year(epiend - INTERVAL 3 MONTH)::SMALLINT AS financial_year,
    admidate,
    admisorc,
    disdest,
    procode5,
    second_diagnosis,
    main_procedure,
    coalesce(admimeth IN ('11', '12', '13'), FALSE) AS is_elective,
    CASE WHEN admimeth NOT IN ('98', '99') THEN admimeth END AS admimeth,
    nullif(dismeth, '9') AS dismeth,
    CASE WHEN NOT starts_with(primary_diagnosis, 'R69') THEN primary_diagnosis END
        AS primary_diagnosis,
    -- Common categories that ICD-10 always subdivides, so a missing fourth digit is a cut code.
    coalesce(left(primary_diagnosis, 3) IN ('I20', 'I21', 'I25', 'I63', 'J18', 'J44', 'R07'), FALSE)
        AS is_subdivided,
    nullif(regexp_extract(primary_diagnosis, '^...(\d)', 1), '') AS fourth_digit
FROM hes_rows
LEFT JOIN second_diagnoses USING (row_id)
LEFT JOIN main_procedures USING (row_id)
WHERE epistat = '3' AND NOT quarantined AND epiend <= $hes_complete_to
