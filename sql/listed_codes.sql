-- Purpose: the codes that are on some code list. Each code system is searched apart, since K40
--   is a bypass graft in one and a hernia in the other.
-- Grain: one row for each code on a row of an extract and each list that holds it. An underlying
--   cause of death has slot 0.
SELECT
    list,
    codes.system,
    codes.row_id,
    codes.slot,
    CASE WHEN codes.system = 'procedure' THEN coalesce(otr_date, opdate) END AS opdate
FROM codes
INNER JOIN code_lists
    -- Every prefix has three characters or more, which makes this a hash join.
    ON codes.system = code_lists.system AND left(code, 3) = left(prefix, 3)
LEFT JOIN procedure_dates
    ON codes.row_id = procedure_dates.row_id AND codes.slot = procedure_dates.slot
WHERE starts_with(code, prefix) AND codes.slot <= last_slot
