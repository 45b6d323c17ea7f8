title: Civil registrations of death
grain: One row for each registration.
columns:
  reg_date_of_death:
    label: Date of death
    type: date
    need: counted
    range: [1901-01-01, today]
    aliases: [dod]
  reg_date:
    label: Date of registration
    type: date
    range: [1901-01-01, today]
    note: It stands in for a missing date of death.
  s_underlying_cod_icd10:
    label: Underlying cause
    type: code
    need: counted
    pattern: '^([A-Z]\d\d[0-9A-Z*†+-]{0,4}|ICD9:[EV]?\d+)$'
    form: an ICD-10 code, or before 2001 an ICD-9 code
  "s_cod_code_{mention}":
    label: "Cause mentioned {mention}"
    type: code
    pattern: '^([A-Z]\d\d[0-9A-Z*†+-]{0,4}|ICD9:[EV]?\d+)$'
    form: an ICD-10 code, or before 2001 an ICD-9 code
  s_underlying_cod_icd9:
    label: Underlying cause in ICD-9
    type: text
    note: Read for a death with no underlying cause in ICD-10.
  "icd9_orig_mention_{mention}": {label: "Cause mentioned {mention} in ICD-9", type: text}
  cancelled_flag:
    label: Cancelled registration
    type: flag
    note: Its values are undocumented, so a flagged row is kept, with a warning.
repeats:
  mention: 15
