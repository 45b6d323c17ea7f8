-- Purpose: each year's background episodes, and their sum of squares by person, for the variance.
--   The cap keeps one frequent attender from deciding the count.
-- Grain: one row for each financial year with such episodes.
WITH person_years AS (
    SELECT
        year(row_date - INTERVAL 3 MONTH) AS financial_year,
        least(sum(episode_count), 5) AS capped_count
    FROM background_episodes
    GROUP BY person, financial_year
)

SELECT
    financial_year,
    sum(capped_count)::BIGINT AS episode_count,
    sum(capped_count * capped_count)::BIGINT AS sum_of_squares
FROM person_years
GROUP BY financial_year
