-- Purpose: linked rows or their codes, with a `row_id` that no row of any extract shares.
-- Grain: that of the files. A bridge may give one line to two people, and it is then two rows.
SELECT
    *,
    $file_numbers[file_index::BIGINT + 1]::BIGINT AS file_number,
    (file_number << 40) + row AS row_id
FROM read_parquet($files, hive_partitioning = FALSE)
WHERE $one_person IS NULL OR person = $one_person
