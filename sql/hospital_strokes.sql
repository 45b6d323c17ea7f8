-- Purpose: the episodes that count as a new stroke, by SCORE-CVD's rules.
-- Grain: one row for each counted episode.
WITH RECURSIVE coded AS (
    SELECT
        row_id,
        min(slot) = 1 AS is_primary
    FROM listed_codes
    WHERE system = 'diagnosis' AND list = 'stroke'
    GROUP BY row_id
),

candidates AS (
    SELECT *
    FROM stays
    INNER JOIN coded USING (row_id)
),

successors AS (
    SELECT
        earlier.row_id,
        arg_min(later.row_id, later.position) AS successor
    FROM candidates AS earlier
    INNER JOIN candidates AS later
        ON earlier.person = later.person AND earlier.position < later.position
    WHERE
        later.is_primary
        AND later.stay != earlier.stay
        AND later.epistart - earlier.epistart >= $stroke_washout_days
    GROUP BY earlier.row_id
),

counted AS (
    SELECT arg_min(row_id, position) AS row_id
    FROM candidates
    GROUP BY person
    UNION ALL
    SELECT successor AS row_id
    FROM counted
    INNER JOIN successors USING (row_id)
)

SELECT
    person,
    row_id,
    epistart AS event_date,
    stay_start
FROM candidates
SEMI JOIN counted USING (row_id)
