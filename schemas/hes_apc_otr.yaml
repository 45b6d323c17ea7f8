title: HES procedure dates
grain: The `_otr` companion of Admitted Patient Care, with one row for each episode.
columns:
  epikey: {label: Episode key, type: text, need: required}
  "opdate_{procedure}": {label: "Date of procedure {procedure}", type: date}
repeats:
  procedure: 24
