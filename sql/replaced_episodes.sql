-- Purpose: the repeats of one person and EPIKEY, apart from the latest.
-- Grain: one row for each finished episode that another replaces.
WITH repeated_keys AS (
    -- Ranking only the repeated keys saves sorting every episode.
    SELECT epikey
    FROM hes_rows
    WHERE key_is_whole
    GROUP BY epikey
    HAVING count(*) > 1
)

SELECT row_id
FROM hes_rows
SEMI JOIN repeated_keys USING (epikey)
WHERE epistat = '3' AND NOT quarantined
QUALIFY row_number() OVER (
    PARTITION BY person, epikey ORDER BY epiend DESC, file_number DESC, line ASC
) > 1
