-- Purpose: the finished episodes that two files of HES both have, to detect two merged deliveries.
-- Grain: one row for each pair of files with such episodes.
WITH repeated AS (
    SELECT
        person,
        epikey
    FROM hes_rows
    SEMI JOIN replaced_episodes USING (row_id)
),

copies AS (
    SELECT *
    FROM hashed_episodes
    SEMI JOIN repeated USING (person, epikey)
),

contents AS (
    SELECT
        copies.file_number,
        copies.person,
        epikey,
        sum(hash(row_hash, system, slot, code, opdate)) AS content_hash
    FROM copies
    LEFT JOIN codes USING (row_id)
    GROUP BY ALL
)

SELECT
    earlier.file_number AS first_file,
    later.file_number AS second_file,
    count(*) AS shared_count,
    bool_and(earlier.content_hash = later.content_hash) AS is_identical
FROM contents AS earlier
INNER JOIN contents AS later USING (person, epikey)
WHERE earlier.file_number < later.file_number
GROUP BY ALL
