-- Purpose: splits each person's episodes into runs of consecutive episodes in one stay, across
--   transfers between hospitals, as the BHF Data Science Centre does. An episode that may resume an
--   interrupted spell always starts a run, and `resumed_runs` resolves its stay.
-- Grain: one row for each episode, with its run's number, first day and urgency.
WITH compared AS (
    SELECT
        person,
        row_id,
        epistart,
        epiend,
        admitted,
        list_contains($emergency_methods, admimeth) IS TRUE AS urgent,
        row_number() OVER in_order AS position,
        coalesce(procode5, '') = coalesce(lag(procode5) OVER in_order, '') AS same_provider,
        same_provider AND (
            admitted = lag(admitted) OVER in_order
            OR epistart = lag(epistart) OVER in_order
            OR (lag(dismeth) OVER in_order IN ('8', '9') AND epistart = lag(epiend) OVER in_order)
        ) AS same_spell,
        epistart - lag(epiend) OVER in_order <= $transfer_days AND (
            list_contains($transfer_places, lag(disdest) OVER in_order)
            OR list_contains($transfer_places, admisorc)
            OR list_contains($transfer_methods, admimeth)
        ) AS transferred,
        max(epiend) OVER (in_order ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS earlier_end
    FROM episodes
    WINDOW in_order AS (
        PARTITION BY person ORDER BY epistart, epiend, epiorder, length(epikey), epikey, row_id
    )
),

marked AS (
    SELECT
        *,
        (same_spell OR transferred) IS TRUE AS continues_previous,
        (NOT same_provider AND epistart <= earlier_end) IS TRUE AS may_resume,
        may_resume OR NOT continues_previous AS begins
    FROM compared
)

SELECT
    person,
    row_id,
    position,
    epistart,
    epiend,
    continues_previous,
    may_resume,
    sum(begins::INTEGER) OVER so_far::INTEGER AS run,
    last_value(CASE WHEN begins THEN admitted END IGNORE NULLS) OVER so_far AS run_start,
    last_value(CASE WHEN begins THEN urgent END IGNORE NULLS) OVER so_far AS run_emergency
FROM marked
WINDOW so_far AS (PARTITION BY person ORDER BY position ROWS UNBOUNDED PRECEDING)
