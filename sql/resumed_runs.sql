-- Purpose: the runs that continue an earlier run's stay. An episode continues the stay of the
--   latest earlier episode at its own provider if they have one admission date and it starts no
--   later than that episode ends, so a day case elsewhere does not split a spell.
-- Grain: one row for each such run, with the number, first day and urgency of its stay.
WITH RECURSIVE candidates AS (
    -- Few people have overlapping spells, so only their episodes are sorted a second time.
    SELECT
        episode_runs.*,
        admitted,
        procode5
    FROM episode_runs
    INNER JOIN episodes USING (row_id)
    WHERE episode_runs.person IN (
        SELECT overlapping.person FROM episode_runs AS overlapping
        WHERE overlapping.may_resume
    )
),

parents AS (
    SELECT
        person,
        run,
        CASE
            WHEN admitted = lag(admitted) OVER provider AND epistart <= lag(epiend) OVER provider
                THEN lag(run) OVER provider
            WHEN continues_previous THEN run - 1
        END AS parent_run
    FROM candidates
    WINDOW provider AS (PARTITION BY person, procode5 ORDER BY position)
    QUALIFY may_resume AND parent_run IS NOT NULL
),

roots AS (
    SELECT DISTINCT
        person,
        run,
        run_start,
        run_emergency
    FROM candidates
    ANTI JOIN parents USING (person, run)
),

resolved AS (
    SELECT
        person,
        run,
        run AS stay,
        run_start AS stay_start,
        run_emergency AS emergency
    FROM roots
    UNION ALL
    SELECT
        parents.person,
        parents.run,
        stay,
        stay_start,
        emergency
    FROM resolved
    INNER JOIN parents ON resolved.person = parents.person AND resolved.run = parent_run
)

SELECT *
FROM resolved
WHERE run != stay
