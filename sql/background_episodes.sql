-- Purpose: episodes that arrive at a steady rate: those of living residents, away from the test.
-- Grain: one row for each person and month with such episodes.
SELECT
    person,
    min(epiend) AS row_date,
    count(*) AS episode_count
FROM finished_episodes
INNER JOIN follow_up USING (person)
WHERE
    epiend <= least(death_date, left_date, $hes_complete_to)
    AND epiend - se_date NOT BETWEEN -$days_before_test AND $days_after_test
GROUP BY person, date_trunc('month', epiend)
