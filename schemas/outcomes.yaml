# The default outcome rules. A job changes any of them under its own `rules` key.
# Diagnoses and causes are ICD-10, procedures are OPCS-4, and codes match by prefix.
minimum_age: 18
windows: [1, 3, 5, 10, 20]

# Removal reasons in Demographics. Leaving England ends follow-up. The others only end a
# registration with a GP, and records still link by NHS number, so follow-up continues.
leaving_reasons: [EMB, SCT, NIT]
continuing_reasons: [TRA, ORR, AFL, AFN, SDL, SDN, CAN, CGA, DIS, LDN, OPA, RDI, RDR, RFI, RPR]

stays:
  transfer_days: 3
  transfer_places: ["51", "52", "53"]
  transfer_methods: ["2B", "81"]
  emergency_methods: ["21", "22", "23", "24", "25", "28", "2A", "2B", "2C", "2D"]

# `icd9_codes` classify the causes of deaths before 2001.
cv_death: {codes: [I00-I99], icd9_codes: [390-459]}

# MI and stroke follow the BHF Data Science Centre's SCORE-CVD algorithms.
mi:
  codes: [I21, I22]
  icd9_codes: ["410"]
  recurrence_codes: [I22]
  position: any
  washout_days: 28
  certificate_mentions: 2
  certificate_washout_days: 7
  fatal_within_days: 28
stroke:
  codes: [I60, I61, I63, I64]
  icd9_codes: ["430", "431", "434", "436"]
  position: any
  washout_days: 30
  certificate_washout_days: 30

admissions:
  unplanned_revasc: {procedures: [K40-K46, K49, K50, K75], emergency: true}
  angina_admission: {diagnoses: [I20.0], position: primary, emergency: true, without_mi: true}

composites:
  mace3: [cv_death, mi, stroke]
  mace4: [mace3, unplanned_revasc]
  mace5: [mace4, angina_admission]

# For sensitivity analyses.
count_in_index_stay: false
blanking_days: {}

look_back_years: 5
history:
  mi: {diagnoses: [I21, I22, I23, I24.1, I25.2]}
  coronary_disease: {diagnoses: [I20-I25, Z95.1, Z95.5], procedures: [K40-K46, K49, K50, K75]}
  revascularisation: {diagnoses: [Z95.1, Z95.5], procedures: [K40-K46, K49, K50, K75]}
  stroke: {diagnoses: [I60, I61, I63, I64, I69, G46.3, G46.4, G46.5, G46.6, G46.7, G46.8]}
  heart_failure: {diagnoses: [I50, I11.0, I13.0, I13.2]}
  atrial_fibrillation: {diagnoses: [I48]}
  kidney_disease:
    diagnoses: [
      N18.3, N18.4, N18.5, N03, N04, N11,
      # Earlier editions of ICD-10 have no stages, and code the same patients as these.
      N18.0, N18.8, N18.9, I12.0, I13.1, I13.2,
      # Dialysis and transplants.
      Z49, Z94.0, Z99.2, N16.5, T82.4, T86.1, Y84.1,
    ]
  diabetes:
    diagnoses: [E10-E14, G59.0, G63.2, H28.0, H36.0, M14.2, N08.3, O24.0, O24.1, O24.2, O24.3]

labels:
  all_cause_death: All-cause death
  cv_death: Cardiovascular death
  mi: Myocardial infarction
  nonfatal_mi: Non-fatal myocardial infarction
  stroke: Stroke
  unplanned_revasc: Unplanned revascularisation
  angina_admission: Admission with unstable angina
  mace3: MACE 3
  mace4: MACE 4
  mace5: MACE 5
