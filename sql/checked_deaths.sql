-- Purpose: the columns of the deaths that the row expectations test. An unknown cause is null.
-- Grain: one row for each registered death up to `complete_to`.
SELECT
    file_number::INTEGER AS file_number,
    year(death_date - INTERVAL 3 MONTH)::SMALLINT AS financial_year,
    reg_date_of_death,
    nullif(cause, 'R99') AS underlying_cause,
    mentions[1].code AS first_mention
FROM registered_deaths
INNER JOIN death_rows USING (row_id)
WHERE death_date <= $deaths_complete_to
