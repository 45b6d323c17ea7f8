-- Purpose: events defined by a code on an episode: revascularisation, angina and a job's own.
-- Grain: one row for each qualifying code.
WITH mi_stays AS (
    SELECT DISTINCT
        person,
        stay,
        TRUE AS has_mi
    FROM stays
    INNER JOIN listed_codes USING (row_id)
    WHERE list = 'mi_anywhere'
)

SELECT
    person,
    event,
    stays.row_id,
    stay_start,
    least(CASE WHEN opdate BETWEEN epistart AND epiend THEN opdate ELSE epistart END, death_date)
        AS event_date
FROM stays
INNER JOIN listed_codes USING (row_id)
INNER JOIN admission_rules ON list = 'admission:' || event
LEFT JOIN mi_stays USING (person, stay)
LEFT JOIN deaths USING (person)
WHERE (emergency OR NOT emergency_only) AND (has_mi IS NULL OR NOT without_mi)
