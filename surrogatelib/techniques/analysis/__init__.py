"""The statistics that several techniques share: the design of a table, grouped folds and outliers.

`designs` finds which rows of a table are related, with the help of `levels`, `long_format` and
`clusters`. `cross_validation` then keeps related rows together when it splits. `outliers` is
separate, and finds measurements that must be mistakes. `sensitivity` ranks the inputs of a
surrogate. `intervals`, `guard_rule`, `failures` and `noise` find out when a surrogate is wrong.
"""
