-- Purpose: the registration that counts: the earliest registered, then the earliest death, then
--   the first cause. Nulls sort last, so a row with mentions beats its copy without.
-- Grain: one row for each person with a usable registration.
SELECT
    person,
    row_id,
    s_underlying_cod_icd10 AS cause,
    coalesce(reg_date_of_death, reg_date) AS death_date
FROM death_rows
WHERE NOT quarantined
QUALIFY row_number() OVER (
    PARTITION BY person ORDER BY reg_date, death_date, cause, mentions, row_id
) = 1
