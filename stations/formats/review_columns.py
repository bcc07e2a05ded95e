"""The review state of imported history: published value, origin, flag, approval, qualifiers."""

import re
from collections.abc import Callable
from urllib.parse import unquote

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analytics.core.arrays import Floats, Mask
from analytics.core.assessment import Flag
from stations.formats.parsing.identifiers import sanitise_text
from stations.formats.parsing.numbers import BLANK_PATTERN

type ReviewArray = NDArray[np.void]  # a structured array of REVIEW_DTYPE
REVIEW_DTYPE = np.dtype(
    [
        ("published", float),
        ("paired", bool),  # the file also has a raw value (possibly blank) for this row
        ("origin", np.int8),  # an index into ORIGINS; -1 if it must be inferred from the values
        ("flag", np.int8),  # PASS, unless the file marks the value as unreviewed
        ("approved", bool),
        ("qualifier", object),  # codes, joined by commas
    ]
)
ORIGINS = ("measured", "corrected", "filled")
QUALIFIER_PREFIX = "qualifier:"  # marks a qualifier code in formats with a single remark field

_APPROVED_WORD_PATTERN = (
    r"approved|verified|validated|final(es?)?|gepr(ü|ue)ft|freigegeben|definitief"
)
_TRUE_PATTERN = r"true|wahr|vrai|yes|y|ja|x|1(\.0)?|a|1200"  # 1200: Aquarius' approval level
_FALSE_PATTERN = (
    r"|false|falsch|faux|no|n|nein|0(\.0)?|p|[89]00|1100|rohdaten|.*(provis|prelim|working|review"
    r"|analy[sz]ed|unverified|unapproved|pending|not |nicht |ungepr).*"
)
_SPELLINGS_BY_NON_PASS_FLAG = {  # as qcportal exports them to tables, NetCDF, WaterML and ZRXP
    Flag.NOT_EVALUATED: ("2", "not_evaluated", "unchecked", "200"),
    Flag.SUSPECT: ("3", "suspect", "120"),
    Flag.FAIL: ("4", "fail", "poor", "160"),
}
_STANDARD_QUALIFIERS = {"ice", "snow", "estimated", "dry"}
# Flag letters whose meaning is specific to one agency, by layout name.
_AGENCY_FLAG_LETTERS = {
    "USGS RDB": {"a": "approved", "e": "estimated"},
    "NOAA CO-OPS": {"": "approved"},  # its other values are flagged preliminary
    "NOAA CO-OPS data service": {"v": "approved"},
}


def build_default_review(values: Floats) -> ReviewArray:
    """Return a review in which `values` are published unchanged, pass, and are not approved."""
    review = np.zeros(len(values), REVIEW_DTYPE)
    review["published"] = values
    review["origin"] = -1
    review["flag"] = Flag.PASS
    review["qualifier"] = ""
    return review


def map_unique_texts(
    texts: NDArray, function: Callable[[str], object], dtype: type = object
) -> NDArray:
    """Apply `function` to `texts`, calling it once for each unique text."""
    indices, unique_texts = pd.factorize(texts)
    return np.array([function(text) for text in unique_texts], dtype)[indices]


def parse_approval(text: str) -> bool | None:
    """Parse a cell of an approval column. Return None if the text is not recognised."""
    text = text.casefold()
    if re.fullmatch(_FALSE_PATTERN, text) or re.match(BLANK_PATTERN, text):
        return False
    return (
        bool(
            re.fullmatch(_TRUE_PATTERN, text) or re.search(rf"\b({_APPROVED_WORD_PATTERN})\b", text)
        )
        or None
    )


def parse_qualifiers(text: str) -> str:
    """Parse a cell such as `ICE; 5` or `['ESTIMATED']` to sorted, comma-separated codes."""
    codes = (code.strip(" []'\"") for code in re.split("[,;|]", sanitise_text(text)))
    codes = (re.sub(r"^(\d+)\.0$", r"\1", code) for code in codes)
    non_blank_codes = (code for code in codes if code and not re.match(BLANK_PATTERN, code.lower()))
    return ",".join(
        sorted(
            {
                code.lower() if code.lower() in _STANDARD_QUALIFIERS else code
                for code in non_blank_codes
            }
        )
    )


def list_qualifier_codes(texts: NDArray) -> list[str]:
    """Return the sorted unique codes in an array of comma-separated qualifier codes."""
    return sorted({code for text in set(texts) for code in text.split(",") if code})


def has_qualifier_code(texts: NDArray, code: str) -> Mask:
    """Return a mask of the comma-separated `texts` that include `code`."""
    return map_unique_texts(texts, lambda text: code in text.split(","), bool)


def parse_origin(text: str) -> int:
    """Return the index of `text` in `ORIGINS`, or -1."""
    return ORIGINS.index(text) if text in ORIGINS else -1


def parse_quality_flag(flag: str) -> int:
    """Parse a flag of a qcportal export. Any flag but PASS means that the value is unreviewed."""
    return next(
        (code for code, spellings in _SPELLINGS_BY_NON_PASS_FLAG.items() if flag in spellings),
        Flag.PASS,
    )


def apply_provider_flags(review: ReviewArray, flags: NDArray, layout_name: str) -> None:
    """Update the approval, flag and qualifiers in `review` from the provider's `flags`."""
    letters = _AGENCY_FLAG_LETTERS.get(layout_name, {})

    def split_words(flag: str) -> list[str]:
        return [letters.get(word, word) for word in re.findall(r"\w+", flag.casefold()) or [""]]

    def is_approved(flag: str) -> bool:
        return bool(
            re.search(
                rf"(?<!not )(?<!nicht )\b({_APPROVED_WORD_PATTERN})\b", " ".join(split_words(flag))
            )
        )

    def extract_qualifiers(flag: str) -> str:
        prefixed_codes = [unquote(code) for code in re.findall(rf"{QUALIFIER_PREFIX}(\S+)", flag)]
        return ",".join(
            prefixed_codes or sorted(_STANDARD_QUALIFIERS.intersection(split_words(flag)))
        )

    def extract_quality_flag(flag: str) -> int:
        """Match only qcportal's own remarks: a quality or status, followed by the origin."""
        match = re.match(rf"(\w+) (approved )?({'|'.join(ORIGINS)})\b", flag)
        return parse_quality_flag(match[1]) if match else Flag.PASS

    review["approved"] |= map_unique_texts(flags, is_approved, bool)
    review["flag"] = np.maximum(review["flag"], map_unique_texts(flags, extract_quality_flag, int))
    review["qualifier"] = map_unique_texts(
        review["qualifier"] + "," + map_unique_texts(flags, extract_qualifiers), parse_qualifiers
    )
