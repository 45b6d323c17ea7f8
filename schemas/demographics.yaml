title: Demographics
grain: One row for each person whom NHS England traced.
columns:
  derived_rfr:
    label: Reason for removal
    type: code
    need: counted
    pattern: '^[A-Z][A-Z/]{0,3}$'
    form: a removal reason such as EMB or DEA
  rfr_pds_bus_eff_from: {label: Date of removal, type: date, need: counted}
  death_notification_status:
    label: Death notification status
    type: code
    pattern: '^[12U]$'
    form: 1 (informal), 2 (formal) or U (withdrawn)
  derived_for_dodym:
    label: Month of formal death
    type: text
    note: A year and month, such as 202306 or 2023-06.
  derived_inf_dodym:
    label: Month of informal death
    type: text
    note: It stands in for a missing month of formal death.
