title: Stress echo register
grain: One row for each test.
columns:
  nhs_number:
    label: NHS number
    type: nhs_number
    need: required
    identifier: true
    aliases: [nhs_no]
  date_of_birth:
    label: Date of birth
    type: date
    need: required
    identifier: true
    range: [1890-01-01, today]
    aliases: [dob, birth_date]
  se_date:
    label: Date of the test
    type: date
    need: required
    range: [1980-01-01, today]
    aliases: [test_date, date_of_test]
  sex:
    label: Sex
    type: category
    need: column
    aliases: [gender]
    levels: {female: [f, woman, "2"], male: [m, man, "1"]}
    missing: [u, not specified]

  indication:
    label: Indication
    type: category
    need: readable
    levels:
      ischaemia: [ischemia, inducible ischaemia, suspected cad, cad, chest pain]
      valve: [valvular, valve disease, aortic stenosis]
      viability: [viability only]
  opted_out:
    label: Opted out of data sharing
    type: flag
    need: readable
    aliases:
      [opt_out, opt_out_flag, ndoo, ndoo_flag, ndo, national_opt_out, national_data_opt_out, data_opt_out]
  poor_images: {label: Images too poor to score, type: flag, need: readable}
  allergy: {label: Allergy to dobutamine or contrast, type: flag, need: readable}

  ethnicity:
    label: Ethnicity
    type: category
    aliases: [ethnic_group, race]
    note: The letters are the NHS Data Dictionary's ethnic category codes.
    levels:
      white: [caucasian, white british, white irish, white other, other white, british, a, b, c,
        irish, any other white background, white any other white background]
      white_or_not_stated: []
      indian: [h, asian indian, asian or asian british indian]
      pakistani: [j, asian pakistani, asian or asian british pakistani]
      bangladeshi: [k, asian bangladeshi, asian or asian british bangladeshi]
      other_asian: [asian, asian other, l, asian or asian british, any other asian background,
        asian or asian british any other asian background]
      black_caribbean: [caribbean, m, black or black british caribbean]
      black_african: [african, "n", black or black british african]
      other_black: [black, black other, p, black or black british, any other black background,
        black or black british any other black background]
      chinese: [r, other ethnic groups chinese]
      other: [mixed, d, e, f, g, s, mixed white and black caribbean, mixed white and black african,
        mixed white and asian, any other mixed background, mixed any other mixed background,
        any other ethnic group, other ethnic groups any other ethnic group]
    missing: [z, not given, refused, declined, prefer not to say]
  smoking:
    label: Smoking
    type: category
    aliases: [smoking_status]
    note: Light is 1-9 a day, moderate 10-19, heavy 20 or more; `current` is an unknown amount.
    levels:
      non_smoker: [never, never smoked, never smoker, non]
      ex_smoker: [ex, former, former smoker]
      light: [light smoker]
      moderate: [moderate smoker]
      heavy: [heavy smoker]
      current: [current smoker, smoker]
  height_cm: {label: Height, unit: cm, type: number, range: [100, 230], aliases: [height]}
  weight_kg: {label: Weight, unit: kg, type: number, range: [25, 300], aliases: [weight]}
  bmi: {label: Body mass index, unit: kg/m², type: number, range: [10, 80]}
  cholesterol_hdl_ratio:
    label: Total to HDL cholesterol ratio
    type: number
    range: [1, 20]
    aliases: [chol_hdl, chol_hdl_ratio, tc_hdl, tc_hdl_ratio]
  sbp:
    label: Clinic systolic pressure
    unit: mmHg
    type: number
    range: [60, 280]
    aliases: [clinic_sbp]
  sbp_sd: {label: SD of clinic systolic pressures, unit: mmHg, type: number, range: [0, 80]}
  townsend:
    {label: Townsend deprivation score, type: number, range: [-10, 15], aliases: [townsend_score]}

  hypertension: {label: Hypertension, type: flag, aliases: [htn]}
  treated_hypertension: {label: Treated hypertension, type: flag, aliases: [treated_htn]}
  dyslipidaemia:
    label: Dyslipidaemia
    type: flag
    aliases: [dyslipidemia, hyperlipidaemia, hypercholesterolaemia]
  diabetes: {label: Diabetes mellitus, type: flag, aliases: [dm, diabetic]}
  diabetes_type1: {label: Type 1 diabetes, type: flag, aliases: [t1dm, dm_type1]}
  diabetes_type2: {label: Type 2 diabetes, type: flag, aliases: [t2dm, dm_type2]}
  family_history_chd:
    label: Family history of coronary disease
    type: flag
    aliases: [family_history_cad, family_history_ihd, fhx_chd, fhx_cad, fhx_ihd]
  prior_cad:
    {label: Known coronary disease, type: flag, aliases: [known_cad, known_ihd, previous_cad]}
  prior_stroke:
    {label: Previous stroke or TIA, type: flag, aliases: [previous_stroke, previous_cva]}
  atrial_fibrillation: {label: Atrial fibrillation, type: flag, aliases: [af, afib]}
  chronic_kidney_disease:
    {label: Chronic kidney disease (stage 3-5), type: flag, aliases: [ckd, ckd_3_5]}
  rheumatoid_arthritis: {label: Rheumatoid arthritis, type: flag}
  sle: {label: Systemic lupus erythematosus, type: flag, aliases: [lupus]}
  migraine: {label: Migraine, type: flag}
  severe_mental_illness: {label: Severe mental illness, type: flag, aliases: [smi]}
  erectile_dysfunction: {label: Erectile dysfunction, type: flag}

  beta_blocker: {label: Beta-blocker, type: flag, aliases: [beta_blockers]}
  acei_arb: {label: ACE inhibitor or ARB, type: flag}
  antiplatelet: {label: Antiplatelet, type: flag, aliases: [antiplatelets]}
  statin: {label: Statin, type: flag, aliases: [statins]}
  nitrate: {label: Nitrate, type: flag, aliases: [nitrates]}
  corticosteroids: {label: Regular corticosteroids, type: flag}
  atypical_antipsychotic: {label: Atypical antipsychotic, type: flag}

  lvef:
    label: Ejection fraction at rest
    unit: "%"
    type: number
    range: [5, 90]
    aliases: [ef, ejection_fraction, lvef_rest, ef_rest]
    bounds: limit
    note: A range such as `55-60%` is read as its midpoint, and `>55` as its limit.
  "hr_{stage}":
    label: "Heart rate, {stage}"
    unit: bpm
    type: number
    range: [25, 250]
    aliases: ["heart_rate_{stage}", "pulse_{stage}"]
  "sbp_{stage}":
    label: "Systolic pressure, {stage}"
    unit: mmHg
    type: number
    range: [50, 300]
    aliases: ["systolic_{stage}", "systolic_bp_{stage}", "bp_{stage}", "blood_pressure_{stage}"]
    note: A cell such as `120/80` gives the diastolic pressure too.
  "dbp_{stage}":
    label: "Diastolic pressure, {stage}"
    unit: mmHg
    type: number
    range: [20, 170]
    aliases: ["diastolic_{stage}", "diastolic_bp_{stage}"]
  "wms_{stage}_{segment}":
    label: "Wall motion score, {stage}, segment {segment}"
    type: integer
    range: [1, 5]
    note: >-
      Segments follow the AHA 17-segment model. 1 is normal, 2 hypokinetic, 3 akinetic,
      4 dyskinetic and 5 aneurysmal. These words are read too.
    words:
      "1": [normal, 1 normal, normokinetic, normokinesis, normokinesia, hyperkinetic, hyperkinesis,
        hyperkinesia, hyperdynamic]
      "2": [hypokinetic, 2 hypokinetic, hypokinesis, hypokinesia, hypo, mild hypokinesis,
        mild hypokinesia, mildly hypokinetic, moderate hypokinesis, moderate hypokinesia,
        moderately hypokinetic, severe hypokinesis, severe hypokinesia, severely hypokinetic]
      "3": [akinetic, 3 akinetic, akinesis, akinesia]
      "4": [dyskinetic, 4 dyskinetic, dyskinesis, dyskinesia]
      "5": [aneurysmal, 5 aneurysmal, aneurysm]
    missing: [not seen, not visualised, not visualized, not scored, not assessed, uninterpretable]
  "wmsi_{stage}":
    label: "WMSI, {stage}"
    type: number
    range: [1, 5]
    note: The mean of the scored segments, where the register leaves it empty.
  ischaemic_segments:
    label: Ischaemic segments
    type: integer
    range: [0, 17]
    aliases: [ischemic_segments]
    words: {"0": [none, nil]}
    note: Segments worse at peak than at rest or low dose, where the register leaves it empty.
  biphasic_response:
    label: Biphasic response
    type: flag
    note: Some segment improves at low dose and worsens at peak, where the register leaves it empty.
  se_positive:
    label: Positive test
    type: flag
    levels: {"true": [positive, pos], "false": [negative, neg]}
    note: >-
      A phrase such as `No inducible ischaemia` is read. Where the register leaves it empty, it is
      one ischaemic segment or more.
repeats:
  stage: {rest: rest, low: low dose, peak: peak, recovery: recovery}
  segment: 17
