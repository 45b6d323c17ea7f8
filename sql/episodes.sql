-- Purpose: the episodes that the rules read: those that start no later than the death.
-- Grain: one row for each episode.
-- View: it differs little from the finished episodes.
SELECT finished_episodes.*
FROM finished_episodes
LEFT JOIN deaths USING (person)
WHERE death_date IS NULL OR epistart <= death_date
