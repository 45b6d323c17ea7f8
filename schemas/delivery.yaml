# Checks on a delivery as a whole. A `stop` refuses the data; a `warning` asks for a look.
#
# A check has either limits on a measure that linkage/ computes, or Great Expectations expectations
# on the cohort's `rows`. Those fail if significantly more than the `tolerated` fraction of rows do.
row_counts:
  title: Each file has the rows that its sender stated
  measure: Difference between the rows read and the file's entry in `validation.row_counts`
  severity: stop
  at_most: 0
years_present:
  title: Every financial year is there
  measure: Years from the first index test to `complete_to` that have no file and no episode
  severity: stop
  at_most: 0
complete_to:
  title: The data run up to `complete_to`
  measure: Rows that the year before predicts in an empty stretch that ends at `complete_to`
  severity: stop
  below: 30
recent_volume:
  title: Volume holds up until `complete_to`
  measure: >-
    Probability of so few rows in the last 1, 2, 3, 6 or 12 months at half the rate of the three
    years before, or of no death since the last one at 85% of that rate
  unless: complete_to
  severity: stop
  at_least: 0.00001
later_rows:
  title: The data do not run far beyond `complete_to`
  measure: >-
    Fraction of the cohort's rows that are over 18 months later, or in a final HES file for a later
    year, where 10 or more are
  severity: stop
  at_most: 0.005
no_holes:
  title: No stretch of a steady series is empty
  measure: Rows predicted in an earlier empty stretch, by twelve months that each have rows
  severity: stop
  below: 30
yearly_volume:
  title: No year of HES is short of rows
  measure: >-
    Probability of so few episodes at 85% of the rate in the lower of the adjacent three-year periods
    (75% for the first and last years, 70% for 2020-21)
  severity: stop
  at_least: 0.00001
study_id_range:
  title: No range of study IDs is missing
  measure: >-
    Probability that the deaths, or a year of HES, lack so long a run of the lowest or highest study
    IDs, where those are hashes
  severity: stop
  at_least: 0.00001
usable_rows:
  title: Rows are usable
  measure: Share of a file's cohort rows that are unusable, where more than 5 are
  severity: stop
  at_most: 0.01
finished_episodes:
  title: Episodes are finished
  measure: Probability that so many of a file's episodes are unfinished, if 10% may be and 10 or more are
  severity: stop
  at_least: 0.00001
consistent_rows:
  title: The dates within a row agree
  measure: >-
    Probability that so many of a file's rows break a rule that keeps the row, such as a
    registration before the death, if 2% may and 10 or more do
  severity: stop
  at_least: 0.00001
columns_filled:
  title: The columns that outcomes use are filled
  measure: Empty cells and codes for unknown, in columns that the job's outcomes use
  severity: stop
  remedy: Ask for the file again, or if another column has the values, name it in `columns`.
  rows:
    diag_01:
      table: episodes
      source: diag
      arguments: {column: primary_diagnosis}
      tolerated: 0.1
      min_failure_count: 6
      problem: episodes have no known primary diagnosis
    diag_02:
      table: episodes
      source: diag_02
      arguments: {column: second_diagnosis}
      tolerated: 0.6
      needs_case_mix: true
      problem: episodes have no second diagnosis
    diag_4_01:
      table: episodes
      source: diag_4
      arguments: {column: fourth_digit}
      where: is_subdivided
      tolerated: 0.05
      min_failure_count: 6
      problem: primary diagnoses that need a fourth digit have none
    opertn_01:
      table: episodes
      source: opertn
      arguments: {column: main_procedure}
      where: is_elective
      tolerated: 0.5
      needs_case_mix: true
      problem: elective episodes have no procedure
    admimeth:
      table: episodes
      source: admimeth
      arguments: {column: admimeth}
      tolerated: 0.02
      min_failure_count: 6
      problem: episodes have no known admission method
    dismeth:
      table: episodes
      source: dismeth
      arguments: {column: dismeth}
      tolerated: 0.02
      problem: episodes have no known discharge method
    procode5:
      table: episodes
      source: procode5
      arguments: {column: procode5}
      tolerated: 0.02
      problem: episodes have no provider
    admidate:
      table: episodes
      source: admidate
      arguments: {column: admidate}
      tolerated: 0.1
      needs_case_mix: true
      problem: episodes have no admission date
    admisorc:
      table: episodes
      source: admisorc
      arguments: {column: admisorc}
      tolerated: 0.1
      needs_case_mix: true
      problem: episodes have no admission source
    disdest:
      table: episodes
      source: disdest
      arguments: {column: disdest}
      tolerated: 0.1
      needs_case_mix: true
      problem: episodes have no discharge destination
    reg_date_of_death:
      table: deaths
      source: reg_date_of_death
      arguments: {column: reg_date_of_death}
      tolerated: 0.05
      problem: registrations have no date of death
    s_underlying_cod_icd10:
      table: deaths
      source: s_underlying_cod_icd10
      arguments: {column: underlying_cause}
      tolerated: 0.03
      min_failure_count: 6
      problem: deaths have no known underlying cause
    s_cod_code_1:
      table: deaths
      source: s_cod_code
      arguments: {column: first_mention}
      tolerated: 0.1
      needs_case_mix: true
      problem: deaths mention no cause
columns_filled_each_year:
  title: Those columns are filled in each year
  measure: Probability of so many empty cells in one file and year, at the fraction tolerated overall
  severity: stop
  at_least: 0.00001
right_key:
  title: The extracts are about this cohort
  measure: Links that the rest of the delivery predicts for an extract in which nothing links
  severity: stop
  at_most: 5
right_key_in_each_file:
  title: So is each year
  measure: Links that the other years predict for a year in which nothing links
  severity: stop
  below: 30
births_agree:
  title: Dates of birth agree
  measure: Share of rows matched by NHS number whose date of birth differs, where more than 5 do
  severity: stop
  at_most: 0.5
deaths_complete:
  title: Deaths that the other extracts record are registered
  measure: Deaths up to `complete_to` in Demographics or HES that have no registration
  severity: stop
  remedy: >-
    `inputs.deaths` is cut short, or its `complete_to` is too late. Ask for the whole file, or
    correct the date.
  rows:
    demographics:
      table: people
      type: expect_column_values_to_be_in_set
      arguments: {column: notified_death_is_registered, value_set: [true]}
      tolerated: 0.02
      problem: deaths that Demographics records have no registration
    hes_apc:
      table: people
      type: expect_column_values_to_be_in_set
      arguments: {column: hospital_death_is_registered, value_set: [true]}
      tolerated: 0.025
      min_row_count: 50
      problem: deaths that HES records have no registration
deaths_cut:
  title: So are the earliest and the latest of them
  measure: >-
    Probability that so many of the first or last such deaths have no registration, if a quarter may,
    10 or more do and 30 or more are registered
  severity: stop
  at_least: 0.00001
death_dates:
  title: Dates of death agree with the other files
  measure: Registered deaths that the register, HES or Demographics contradicts
  severity: stop
  remedy: >-
    Check the dates in `inputs.deaths` and in that file, and any `columns` that name them, or ask
    for the files again.
  rows:
    before_test:
      table: people
      type: expect_column_pair_values_a_to_be_greater_than_b
      arguments:
        {column_A: death_date, column_B: se_date, or_equal: true, ignore_row_if: either_value_is_missing}
      tolerated: 0.01
      problem: registered deaths are dated before the test (se_date) in the register
    before_episode:
      table: people
      type: expect_column_pair_values_a_to_be_greater_than_b
      arguments:
        column_A: death_date
        column_B: last_episode_start
        or_equal: true
        ignore_row_if: either_value_is_missing
      tolerated: 0.02
      problem: registered deaths are dated before a later episode in `inputs.hes_apc`
    hes_apc:
      table: people
      type: expect_column_values_to_be_between
      arguments: {column: days_from_hospital_death, max_value: 7}
      tolerated: 0.02
      problem: deaths in hospital have a date in `inputs.hes_apc` over 7 days from the registered one
    demographics:
      table: people
      type: expect_column_values_to_be_between
      arguments: {column: days_from_notified_death, max_value: 92}
      tolerated: 0.1
      problem: deaths have a date in `inputs.demographics` over 92 days from the registered one
demographics_complete:
  title: Demographics agrees with the other extracts
  measure: People and deaths in the other extracts that Demographics lacks
  severity: stop
  remedy: >-
    `inputs.demographics` is cut short, out of date or has lost values, so people or their removals
    would be missed. Ask for the whole file, or correct its `path` or `columns`.
  rows:
    people:
      table: people
      type: expect_column_values_to_be_in_set
      arguments: {column: is_in_demographics, value_set: [true]}
      tolerated: 0.01
      problem: people with episodes or a registered death are not in Demographics
    derived_rfr:
      table: people
      type: expect_column_values_to_be_in_set
      arguments: {column: registered_death_is_notified, value_set: [true]}
      tolerated: 0.3
      needs_case_mix: true
      problem: registered deaths are not marked in Demographics (derived_rfr)
deaths_delivered:
  title: The registrations of death are there
  measure: Share of deaths up to `complete_to` that only HES records, where 30 or more are
  severity: stop
  at_most: 0.75
deaths_registered:
  title: Deaths in hospital are registered
  measure: Share of deaths up to `complete_to` that only HES records, where more than 5 are
  severity: warning
  at_most: 0.05
link_rate:
  title: Nearly everyone is traced
  measure: Share of eligible people who are in some extract, or in the bridge
  severity: warning
  at_least: 0.95
monthly_volume:
  title: Monthly volume is steady
  measure: Lowest month's rows, as a share of the median of the year before, where that is 30 or more
  severity: warning
  at_least: 0.4
unknown_codes:
  title: Codes are known
  measure: Share of episodes whose primary diagnosis is empty or unknown, or whose admission method is unknown
  severity: warning
  at_most: 0.05
