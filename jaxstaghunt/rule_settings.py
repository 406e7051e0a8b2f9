# SHIM rule_settings.is_of_rules -> rule.is_rule_setting
# SHIM rule_settings.value_in -> rule.rule_setting
# SHIM rule_settings.numbers_of -> rule.swept_values
# SHIM rule_settings.locate -> rule.locate_field
# SHIM rule_settings -> rule
# ruff: noqa: F401
from jaxstaghunt.rule import changed_rules, read_rules
from jaxstaghunt.rule import is_rule_setting as is_of_rules
from jaxstaghunt.rule import locate_field as locate
from jaxstaghunt.rule import rule_setting as value_in
from jaxstaghunt.rule import swept_values as numbers_of
