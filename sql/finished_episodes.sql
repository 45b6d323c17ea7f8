-- Purpose: finished episodes, with repeats of one person and EPIKEY reduced to the latest.
-- Grain: one row for each episode. Rows with missing or reversed dates are already quarantined.
-- View: its readers each need few of its columns.
SELECT
    person,
    row_id,
    epikey,
    epiorder,
    epistart,
    epiend,
    admimeth,
    admisorc,
    disdest,
    dismeth,
    procode5,
    coalesce(admidate, epistart) AS admitted
FROM hes_rows
ANTI JOIN replaced_episodes USING (row_id)
WHERE epistat = '3' AND NOT quarantined
