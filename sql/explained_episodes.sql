-- Purpose: each hospital row with its fate and stay, for `finesse explain`.
-- Grain: one row for each row of HES.
SELECT
    hes_rows.epistart,
    hes_rows.epiend,
    row_id,
    hes_rows.file_number,
    hes_rows.line,
    fate,
    stay,
    stay_start,
    emergency,
    procode5,
    admimeth,
    dismeth,
    (
        SELECT
            list(
                { 'system': system, 'code': code, 'opdate': coalesce(otr_date, opdate) }
                ORDER BY slot
            )
        FROM codes
        LEFT JOIN procedure_dates USING (row_id, system, slot)
        WHERE codes.row_id = hes_rows.row_id
    ) AS entries,
    (
        SELECT list(DISTINCT list ORDER BY list)
        FROM listed_codes
        WHERE listed_codes.row_id = hes_rows.row_id
    ) AS lists
FROM hes_rows
INNER JOIN row_fates USING (row_id)
LEFT JOIN stays USING (row_id)
