"""Detection of companion columns, which hold review data for a value column.

A companion holds either the raw or corrected counterpart of the values, or review metadata such
as qualifiers and approval. Its `rule.variable` is the normalised name of its value column, or is
empty if the column name does not identify one.
"""

import re
from collections import defaultdict

from stations.formats.options import ParseOptions
from stations.formats.parsing.column_names import normalise_name
from stations.formats.parsing.variable_names import find_catalogue_name
from stations.formats.tabular.columns import TableColumn, classify_columns
from stations.formats.tabular.layouts import ColumnRule, TableLayout

# A blank "corrected" cell removes the value; a blank "changes" cell leaves it unchanged.
PAIRED_VALUE_ROLES = ("raw", "corrected", "changes")
REVIEW_METADATA_ROLES = ("qualifier", "approval", "origin", "quality_flag")
COMPANION_ROLES = PAIRED_VALUE_ROLES + REVIEW_METADATA_ROLES

# The words that mark a column name as raw or corrected, as in "Raw stage" and "stage_cor".
_MARKER_PATTERNS_BY_ROLE = {
    "raw": r"raw|orig(inal)?|un(corrected|edited|validated)|roh(werte?|daten)?|ruwe?|brute?",
    "corrected": r"cor|corr|corrected|published|validated|edited|adjusted|reviewed|final"
    r"|clean(ed)?|qcd|korr(igiert(er)?)?|gepr(ü|ue)ft(er)?|gecorrigeerde?|gevalideerde?"
    r"|corrig[eé]e?|valid[eé]e?",
}
_GENERIC_VALUE_NAMES = ("", "value", "values", "data", "wert", "waarde", "valeur")
# Group 1 is the name of the value column, as in "stage_qual".
_METADATA_PATTERNS_BY_ROLE = {
    "qualifier": r"(.*?)(?:qual|qualifiers?(?:codes?|qualificatifs?)?|symbol(?:symbole)?)",
    "approval": r"(.*?)(?:approved|approval(?:level|status|state|approbation)?|freigabe)",
}
_METADATA_PATTERN = "|".join(_METADATA_PATTERNS_BY_ROLE.values())
_EXPORT_ROLES_BY_NAME = {"origin": "origin", "flag": "quality_flag"}  # in qcportal's own exports


def assign_companion_roles(
    columns: list[TableColumn], layout: TableLayout, options: ParseOptions
) -> None:
    """Set the rule of each companion column in `columns`, in place."""
    if layout.ignores_unlisted_columns:
        return
    candidates = [
        column
        for column in columns
        if not column.is_user_mapped and column.rule.role in ("", "value", "flag")
    ]
    value_candidates = [
        column
        for column in candidates
        if column.rule.role != "flag"
        and not re.fullmatch(_METADATA_PATTERN, column.normalised_name)
    ]
    _assign_paired_roles(value_candidates, columns, layout, options)

    names = {
        normalise_name(name)
        for column in columns
        for name in (column.base_name, column.column_name)
    }
    is_qcportal_export = names >= {"raw", "origin"}
    replaceable_roles = ("", "flag") if options.reviewed else ("",)
    for column in candidates:
        if column.rule.role not in replaceable_roles or column.unit:
            continue
        if is_qcportal_export and column.normalised_name in _EXPORT_ROLES_BY_NAME:
            column.rule = ColumnRule(_EXPORT_ROLES_BY_NAME[column.normalised_name])
        for role, pattern in _METADATA_PATTERNS_BY_ROLE.items():
            match = re.fullmatch(pattern, column.normalised_name)
            if match and (match[1] in ("", *names) or column.rule.role == "flag"):
                column.rule = ColumnRule(role, variable=match[1] if match[1] in names else "")


def find_companion_columns(
    column: TableColumn, value_columns: list[TableColumn], companions: list[TableColumn]
) -> dict[str, TableColumn]:
    """Return, by role, the `companions` that belong to `column`, one of `value_columns`.

    Without the name of a value column, metadata applies to all of them, and raw or corrected
    values belong to the nearest one on their left.
    """

    def is_companion(companion: TableColumn) -> bool:
        if companion.rule.variable:
            return companion.rule.variable in _get_names(column)
        preceding = [other for other in value_columns if other.index < companion.index]
        nearest = max(preceding, key=lambda other: other.index, default=value_columns[0])
        return companion.rule.role in REVIEW_METADATA_ROLES or nearest is column

    # Companions that name their value column come last, so that they take precedence.
    ordered = sorted(companions, key=lambda companion: bool(companion.rule.variable))
    return {companion.rule.role: companion for companion in ordered if is_companion(companion)}


def _assign_paired_roles(
    candidates: list[TableColumn],
    columns: list[TableColumn],
    layout: TableLayout,
    options: ParseOptions,
) -> None:
    """Pair each of `candidates` that has a raw or corrected marker with its value column."""
    # By quantity (empty if generic), then by the marker's role (empty if there is no marker).
    groups: dict[str, dict[str, TableColumn]] = defaultdict(dict)
    stems = {}
    for column in candidates:
        role, stems[column.index] = _extract_marker(column)
        name = normalise_name(stems[column.index])
        quantity = "" if name in _GENERIC_VALUE_NAMES else find_catalogue_name(name) or name
        groups[quantity].setdefault(role, column)
    mapped = [column for column in columns if column.is_user_mapped and column.rule.role == "value"]
    for quantity, group in groups.items():
        marked = [group[role] for role in _MARKER_PATTERNS_BY_ROLE if role in group]
        if not marked:
            continue
        remaining = [column for column in candidates if column not in marked]
        if quantity:
            partners = [column for column in mapped if quantity in _get_names(column)]
        else:
            partners = mapped or [column for column in remaining if column.rule.role == "value"]

        if len(marked) == 2 and not (mapped and partners):
            primary = marked[0]
            _reclassify_column(primary, stems[primary.index], layout)
        elif "" in group or len(partners) == 1:
            primary = group.get("") or partners[0]
        else:
            # No unique partner. Without --reviewed, "Final" may simply be a station's name.
            if options.reviewed and not quantity and (remaining or mapped):
                marked[0].rule = ColumnRule("corrected" if "corrected" in group else "raw")
            elif options.reviewed and "corrected" in group:
                _reclassify_column(group["corrected"], stems[group["corrected"].index], layout)
            continue

        for role in _MARKER_PATTERNS_BY_ROLE:
            if role in group and group[role] is not primary:
                companion = group[role]
                companion.rule = ColumnRule(
                    role, primary.normalised_name, missing_codes=primary.rule.missing_codes
                )
                if not (primary.annotation or primary.rule.unit):
                    primary.annotation = companion.annotation


def _get_names(column: TableColumn) -> tuple[str, str]:
    """Return the two names by which a companion can refer to `column`."""
    return column.normalised_name, column.rule.variable


def _extract_marker(column: TableColumn) -> tuple[str, str]:
    """Return the role that the column's marker denotes, and its name without the marker.

    A marker in the annotation, as in `Stage (raw)`, is removed from `column`.
    """
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.base_name))
    for role, pattern in _MARKER_PATTERNS_BY_ROLE.items():
        if re.fullmatch(pattern, column.annotation.casefold()):
            column.annotation = ""
            return role, column.base_name
        for outer_word, other_words in ((words[:1], words[1:]), (words[-1:], words[:-1])):
            if re.fullmatch(pattern, "".join(outer_word).casefold()):
                return role, " ".join(other_words)
    return "", column.base_name


def _reclassify_column(column: TableColumn, stem: str, layout: TableLayout) -> None:
    """Classify `column` again, in place, as if its name were `stem`."""
    [classified] = classify_columns([stem or "value"], layout, ParseOptions())
    column.base_name = classified.base_name
    column.rule = classified.rule
    column.rank = classified.rank
    column.annotation = column.annotation or classified.annotation
