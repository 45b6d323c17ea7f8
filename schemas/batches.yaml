title: Batches
grain: Any extract may have this column. Its rows are then read at one batch.
columns:
  archived_on:
    label: Date of the batch
    type: date
    need: required
    aliases: [production_date]
    note: It may have a time.
