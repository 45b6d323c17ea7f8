-- Purpose: events shown by a death certificate: cardiovascular death, and an MI or stroke that no
--   hospital will have recorded.
-- Grain: one row for each person and event.
WITH causes AS (
    SELECT
        person,
        row_id,
        death_date,
        list,
        min(slot) AS first_slot
    FROM registered_deaths
    INNER JOIN listed_codes USING (row_id)
    WHERE system = 'cause'
    GROUP BY ALL
),

died_in_hospital AS (
    SELECT person
    FROM episodes
    INNER JOIN registered_deaths USING (person)
    WHERE (dismeth = '4' OR disdest = '79') AND death_date <= epiend + 1
),

last_counted AS (
    SELECT
        person,
        'mi' AS list,
        max(event_date) AS last_date
    FROM hospital_mis
    GROUP BY person
    UNION ALL
    SELECT
        person,
        'stroke' AS list,
        max(event_date) AS last_date
    FROM hospital_strokes
    GROUP BY person
)

SELECT
    person,
    list AS event,
    death_date AS event_date,
    row_id
FROM causes
LEFT JOIN last_counted USING (person, list)
WHERE CASE
    WHEN list = 'cv_death' THEN TRUE
    WHEN person IN (SELECT died_in_hospital.person FROM died_in_hospital) THEN FALSE
    WHEN last_date IS NULL THEN TRUE
    WHEN list = 'mi' THEN death_date - last_date >= $mi_certificate_washout_days
    ELSE first_slot = 0 AND death_date - last_date >= $stroke_certificate_washout_days
END
