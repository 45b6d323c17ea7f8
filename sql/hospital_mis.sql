-- Purpose: the episodes that count as a new myocardial infarction, by SCORE-CVD's rules.
-- Grain: one row for each counted episode.
WITH RECURSIVE coded AS (
    SELECT
        row_id,
        bool_or(list = 'mi_recurrence') AS recurrence
    FROM listed_codes
    WHERE system = 'diagnosis' AND list IN ('mi', 'mi_recurrence')
    GROUP BY row_id
    HAVING bool_or(list = 'mi')
),

candidates AS (
    SELECT
        *,
        position - row_number() OVER (PARTITION BY person ORDER BY position) AS mi_free_before
    FROM stays
    INNER JOIN coded USING (row_id)
),

-- Whether an episode counts depends only on the last one that did, so the counted ones are a chain.
successors AS (
    SELECT
        earlier.row_id,
        arg_min(later.row_id, later.position) AS successor
    FROM candidates AS earlier
    INNER JOIN candidates AS later
        ON earlier.person = later.person AND earlier.position < later.position
    WHERE
        CASE
            WHEN later.epistart - earlier.epistart < $mi_washout_days
                THEN later.recurrence AND NOT earlier.recurrence
            ELSE later.stay != earlier.stay OR later.mi_free_before > earlier.mi_free_before
        END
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
