"""What the rows behind a report's figure are. An error means little until that is known."""

from enum import StrEnum


class RowRole(StrEnum):
    """The part that some rows played. Each value reads as an adjective, as in "test rows"."""

    FITTED = "fitted"
    VALIDATION = "validation"
    FITTED_AND_VALIDATION = "fitted and validation"
    CROSS_VALIDATED = "cross-validated"
    TEST = "test"

    def explained(self, count: int) -> str:
        """Say that a section is on so many of these rows, and what that means for its errors."""
        return f"These results are on the {count:,} {self} rows. {_MEANINGS[self]}"


_MEANINGS = {
    RowRole.FITTED: "The fit was made to those rows, so its error on new ones may be larger.",
    RowRole.VALIDATION: "Those rows made the choice, so the error on new ones may be larger.",
    RowRole.FITTED_AND_VALIDATION: "All of them shaped the fit, so new rows may fare worse.",
    RowRole.CROSS_VALIDATED: "Each was predicted by a fit that left it out.",
    RowRole.TEST: "They played no part in the fit, or in any choice.",
}
