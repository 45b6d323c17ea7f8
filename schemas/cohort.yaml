title: Pseudonymised cohort
grain: >-
  One row for each eligible person: the study ID, these columns, and the register's date, sex and
  clinical columns for the index test.
columns:
  age: {label: Age at the test, unit: years, type: integer, need: required, range: [0, 140]}
  excluded_opted_out: {label: People who opted out, type: integer, range: [0, 100000000]}
  excluded_unusable: {label: People with no usable row, type: integer, range: [0, 100000000]}
  excluded_no_eligible_test:
    {label: People with no eligible test, type: integer, range: [0, 100000000]}
  people_sent:
    label: Rows written
    type: integer
    range: [0, 100000000]
    note: The four counts are the same on every row. This one shows a file that was cut short.
  declared_coding:
    label: Coding of ambiguous columns
    type: text
    note: >-
      JSON, the same on every row. It is written only if a column could otherwise be read in two
      ways.
