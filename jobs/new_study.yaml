# Run this job with `finesse run job.yaml`. Paths are relative to this file.
name: finesse            # results go in WORKSPACE/NAME
workspace: work          # also holds policy.yaml, the disclosure rules
key_file: site.key       # makes the study IDs; for a new study, run `finesse keygen site.key`

inputs:
  # The register, as xlsx, CSV, Parquet, Stata or SPSS. It needs nhs_number, date_of_birth, se_date
  # and sex. For your own export, `finesse inspect FILE` drafts this section.
  stress_echo:
    path: stress_echo.xlsx
    # columns: {se_date: Date of test}     # our name, then your heading
    # coding: {statin: {blank: false}}     # what ambiguous cells mean
  # In a TRE that never sees identifiers, replace `stress_echo` and `key_file` with the output of
  # `finesse pseudonymise`:
  # cohort: {path: pseudonymised_cohort.csv}

  # NHS England's files. Follow-up stops at `complete_to`, so give the last day for which each
  # extract is complete, as YYYY-MM-DD. That is usually some months before the delivery.
  hes_apc:
    path: "nhse/*HES_APC*"
    complete_to: YYYY-MM-DD
  deaths:
    path: "nhse/*CIVREG_MORT*"
    complete_to: YYYY-MM-DD
  demographics:
    path: "nhse/*Demographics*"

  # The study IDs of people who have opted out since, one on each line.
  # opt_outs: {path: opt_outs.txt}

linkage:
  # cohort_file: {nic_number: NIC-123456}  # names the cohort file for NHS England
  keyed_by: study_id     # or nhs_number, for extracts that carry NHS numbers
  # bridge: nhse/bridge.txt                # STUDY_ID beside the person key that the extracts use
  # assume_traced: true                    # only if there is no Demographics extract

# Checks on the delivery.
# validation:
#   row_counts: {"*CIVREG_MORT*": 581}     # as the sender states them, without the header
#   accept: {later_rows: Follow-up ends early by design}   # a check, then the reason

# All ten outcomes are derived unless you list some.
# outcomes: [all_cause_death, mace3, mace4]

# Add an outcome, or change any code list, washout or window.
# rules:
#   admissions:
#     heart_failure: {diagnoses: [I50, I11.0], position: primary, emergency: true}

# More columns of the register to use as predictors. They must be known on the day of the test.
# extra_predictors: [troponin, ecg_abnormal]

# Risk models. Without this section the job gives the cohort and outcome tables.
# analysis:
#   outcomes: [mace3]
#   horizons: [5, 10]
#   trials: 20
#   seed: 1

# What QRISK3 does with inputs that are missing or out of range.
# qrisk3:
#   limits: {bmi: [20, 40]}
#   defaults: {sbp_sd: 0}

# A job may tighten the policy's disclosure rules, but never loosen them.
# disclosure: {threshold: 20}
