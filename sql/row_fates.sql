-- Purpose: what became of each row that linked to someone with an eligible test.
-- Grain: one row for each such row of each extract.
-- View: it is as large as the extracts, and is only counted.
SELECT
    row_id,
    file_number,
    line,
    first_of_line,
    'hes_apc' AS dataset,
    hes_rows.epiend AS row_date,
    CASE
        WHEN quarantined THEN 'quarantined'
        WHEN epistat != '3' THEN 'unfinished'
        WHEN row_id IN (SELECT replaced_episodes.row_id FROM replaced_episodes) THEN 'duplicate'
        WHEN row_id NOT IN (SELECT episodes.row_id FROM episodes) THEN 'after_death'
        ELSE 'kept'
    END AS fate
FROM hes_rows
UNION ALL
SELECT
    row_id,
    file_number,
    line,
    first_of_line,
    'deaths' AS dataset,
    coalesce(reg_date_of_death, reg_date) AS row_date,
    CASE
        WHEN quarantined THEN 'quarantined'
        WHEN row_id NOT IN (SELECT registered_deaths.row_id FROM registered_deaths) THEN 'duplicate'
        ELSE 'kept'
    END AS fate
FROM death_rows
UNION ALL
SELECT
    row_id,
    file_number,
    line,
    first_of_line,
    'demographics' AS dataset,
    NULL AS row_date,
    CASE
        WHEN quarantined THEN 'quarantined'
        WHEN
            row_number()
                OVER (
                    PARTITION BY
                        person, derived_rfr, rfr_pds_bus_eff_from, formal_death, quarantined
                    ORDER BY row_id
                )
            > 1
            THEN 'duplicate'
        ELSE 'kept'
    END AS fate
FROM demographic_rows
