title: Person keys
grain: Every extract has one of the first three. A bridge has the study ID and one other.
columns:
  study_id:
    label: Study ID
    type: text
    pattern: '^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$'
    form: up to 100 letters, digits, hyphens and underscores
    aliases: [unique_reference]
  token_person_id:
    label: NHS England's person key
    type: text
    aliases: [
      pseudo_hesid, encrypted_hesid, person_id_deid, dec_conf_nhs_number_clean_deid,
      nhs_number_deid, person_id, person_key,
    ]
    note: It reaches the cohort through the job's bridge.
  nhs_number:
    label: NHS number
    type: nhs_number
    identifier: true
    aliases: [nhs_no, newnhsno, dec_conf_nhs_number]
  date_of_birth:
    label: Date of birth
    type: date
    identifier: true
    aliases: [dob]
    note: Read only beside an NHS number, to confirm the link.
