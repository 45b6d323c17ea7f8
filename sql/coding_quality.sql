-- Purpose: how many finished episodes say nothing of why, or how, the patient came in.
-- Grain: one row for each HES file with such episodes.
SELECT
    file_number,
    count(*) AS episodes,
    count(*) FILTER (
        coalesce(starts_with(primary_diagnosis, 'R69'), TRUE) OR admimeth IN ('98', '99')
    ) AS unknown
FROM hes_rows
WHERE epistat = '3' AND NOT quarantined
GROUP BY file_number
