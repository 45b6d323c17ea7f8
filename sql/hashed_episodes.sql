-- Purpose: a hash of each episode's own columns, by which copies of an episode are compared.
-- Grain: one row for each finished episode that is not quarantined, repeats included.
-- View: its readers need only a few of its rows.
SELECT
    row_id,
    file_number,
    person,
    epikey,
    key_is_whole,
    hash(admidate, epistart, epiend, admimeth, admisorc, disdest, dismeth, procode5) AS row_hash
FROM hes_rows
WHERE epistat = '3' AND NOT quarantined
