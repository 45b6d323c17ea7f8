-- Purpose: how many finished episodes have a procedure, and how many the `_otr` table lacks.
-- Grain: one row.
WITH otr_keys AS (
    SELECT DISTINCT
        person,
        epikey,
        TRUE AS in_otr
    FROM otr_rows
)

SELECT
    count(*) AS episode_count,
    count(*) FILTER (in_otr IS NULL) AS missing_count
FROM finished_episodes
LEFT JOIN otr_keys USING (person, epikey)
WHERE row_id IN (
    SELECT codes.row_id FROM codes
    WHERE codes.system = 'procedure'
)
