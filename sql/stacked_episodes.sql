-- Purpose: the episodes of a file that repeats many of them, to detect stacked deliveries.
-- Grain: one row for each finished episode in such a file.
WITH repeating_files AS (
    SELECT file_number
    FROM fate_counts
    WHERE dataset = 'hes_apc'
    GROUP BY file_number
    HAVING 4 * sum(row_count) FILTER (fate = 'duplicate') > sum(row_count)
),

finished AS (
    SELECT *
    FROM hashed_episodes
    SEMI JOIN repeating_files USING (file_number)
    WHERE key_is_whole
)

SELECT
    finished.file_number,
    finished.person,
    epikey,
    sum(hash(row_hash, system, slot, code, opdate))::VARCHAR AS content_hash
FROM finished
LEFT JOIN codes USING (row_id)
GROUP BY row_id, finished.file_number, finished.person, epikey
