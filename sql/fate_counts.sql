-- Purpose: how many rows met each fate. A line that a bridge gives to two people is two rows.
-- Grain: one row for each file, fate and day.
SELECT
    dataset,
    file_number,
    fate,
    row_date,
    count(*) AS row_count,
    count(*) FILTER (first_of_line) AS line_count
FROM row_fates
GROUP BY ALL
