-- Purpose: the dates that the `_otr` table gives to procedures, where they lie within the episode.
-- Grain: one row for each row of HES and slot with such a date.
SELECT
    hes_rows.row_id,
    slot,
    'procedure' AS system,
    min(opdate) AS otr_date
FROM otr_codes
INNER JOIN otr_rows USING (row_id)
INNER JOIN hes_rows ON otr_rows.person = hes_rows.person AND otr_rows.epikey = hes_rows.epikey
WHERE NOT otr_rows.quarantined AND opdate BETWEEN epistart AND epiend
GROUP BY hes_rows.row_id, slot
