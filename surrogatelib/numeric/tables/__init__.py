"""Read a user's tables of inputs and outputs, from CSV files, pandas tables or dicts of columns.

`columns` parses named columns into numbers, with the help of `cells`. On top of it, `reading` loads
a whole table as training examples. `column_kinds` guesses what undeclared columns hold, and
`measurements` reads the data for `adapt` and `optimize`.
"""
