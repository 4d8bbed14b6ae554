"""What clients write into prompts afresh for each request."""

# Patterns stay strings, for `re` to compile on first use: a clean capture needs none of them.
TAGGED_SPAN = (
    r"(?is)<([\w-]{0,32}(?:remind|context|environment|notice|system)[\w-]{0,32})>.{0,50000}?</\1>"
)
CLOCK = "|".join(
    (
        r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4}",
        r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[APap][Mm])?",
        r"\b1[6-9]\d{8}(?:\d{3}|\.\d+)?\b",
        r"\b(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b",
        r"(?:\d\d? )?\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.? \d+",
    )
)
SUMMARY = r"(?i)\bsummar(?:y|i[sz]ed)\b|\bso far\b|\bcontinued from\b"
