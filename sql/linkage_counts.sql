-- Purpose: how often each rule that drops, fills or sets aside something applied.
-- Grain: one row.
WITH fates AS (
    SELECT
        sum(row_count) FILTER (fate = 'kept' AND dataset = 'hes_apc') AS episodes,
        sum(row_count) FILTER (fate = 'unfinished') AS unfinished,
        sum(row_count) FILTER (fate = 'duplicate' AND dataset = 'hes_apc') AS repeated,
        sum(row_count) FILTER (fate = 'after_death') AS after_death,
        sum(row_count) FILTER (fate = 'quarantined') AS quarantined,
        sum(row_count) FILTER (fate = 'duplicate' AND dataset = 'deaths') AS reregistered
    FROM fate_counts
),

whole_stays AS (
    SELECT bool_or(reason IS NULL AND se_date BETWEEN stay_start AND epiend) AS spans_test
    FROM stays
    INNER JOIN follow_up USING (person)
    GROUP BY person, stay
),

stay_counts AS (
    SELECT
        count(*) AS stays,
        count_if(spans_test) AS spanning_stays
    FROM whole_stays
),

death_counts AS (
    SELECT
        count_if(source = 'deaths' AND reg_date_of_death IS NULL) AS dated_by_registration,
        count_if(source = 'hes') AS unregistered
    FROM deaths
    LEFT JOIN death_rows USING (row_id)
),

removals AS (
    SELECT
        count_if(unconfirmed_death) AS unconfirmed_deaths,
        count_if(left_date <= deaths_stop AND NOT unconfirmed_death) AS left_england
    FROM follow_up
    WHERE reason IS NULL
),

continued AS (
    SELECT
        count(DISTINCT person) FILTER (list_contains($continuing_reasons, derived_rfr))
            AS other_removals,
        count(DISTINCT person) FILTER (
            row_id IN (SELECT unknown_removals.row_id FROM unknown_removals)
        ) AS unknown_removal_reasons,
        count(DISTINCT person) FILTER (
            death_notification_status = '1' AND death_date IS NULL AND NOT unconfirmed_death
        ) AS informal_deaths
    FROM demographic_rows
    INNER JOIN follow_up USING (person)
    WHERE reason IS NULL AND (derived_rfr != 'DEA' OR death_notification_status = '1')
),

set_aside AS (
    SELECT DISTINCT
        person,
        event,
        event_date
    FROM judged_events
    WHERE timing = 'index_stay' AND event != 'nonfatal_mi'
)

SELECT
    *,
    (SELECT count(*) FROM set_aside) AS events_in_spanning_stays
FROM fates, stay_counts, death_counts, removals, continued
