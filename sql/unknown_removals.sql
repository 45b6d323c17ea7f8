-- Purpose: the rows of Demographics whose removal reason is in none of the rules' lists.
-- Grain: one row for each such row.
SELECT
    row_id,
    file_number,
    line
FROM demographic_rows
WHERE
    derived_rfr != 'DEA'
    AND NOT list_contains($leaving_reasons, derived_rfr)
    AND NOT list_contains($continuing_reasons, derived_rfr)
