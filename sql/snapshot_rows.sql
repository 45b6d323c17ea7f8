-- Purpose: the rows of the extracts that are whole snapshots, to detect two merged deliveries.
-- Grain: one row for each usable row of the deaths and of Demographics.
SELECT
    'deaths' AS dataset,
    file_number,
    person,
    hash(reg_date_of_death, reg_date, s_underlying_cod_icd10, mentions) AS content_hash
FROM death_rows
WHERE NOT quarantined
UNION ALL
SELECT
    'demographics' AS dataset,
    file_number,
    person,
    hash(derived_rfr, rfr_pds_bus_eff_from, formal_death) AS content_hash
FROM demographic_rows
WHERE NOT quarantined
