-- Purpose: assigns each episode to a continuous stay, which has the number of its first run.
-- Grain: one row for each episode, with its stay's number, first day and urgency.
-- View: it differs little from the runs.
SELECT
    person,
    row_id,
    position,
    epistart,
    epiend,
    coalesce(resumed_runs.stay, run) AS stay,
    coalesce(resumed_runs.stay_start, run_start) AS stay_start,
    coalesce(resumed_runs.emergency, run_emergency) AS emergency
FROM episode_runs
LEFT JOIN resumed_runs USING (person, run)
